/* What every event source needs: the watched processes, the ring, sampling and cost counters. */
#pragma once

#include "bpf/abi.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include ARCH_FILE(registers.bpf.h)

/* Set before loading. */
const volatile __u64 ring_bytes = 0;
const volatile __u64 min_size_bytes = 0, max_size_bytes = 0;
const volatile __u32 sample_rate = 0;
const volatile __u32 scratch_count = 0;
const volatile bool follow_children = false, report_candidates = false;
const volatile bool want_pages = false, want_mappings = false, foreign_pids = false;

/* Set after loading. */
struct prices prices = {0};
__u64 own_pid_namespace = 0;
__u32 own_pid_level = 0;
__u32 own_pid = 0;

__u64 drops[DROP_COUNT] = {0};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 2 * MAX_PROCESSES);
	__type(key, __u32);
	__type(value, struct watch);
} watched SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, MAX_PROCESSES);
	__type(key, __u32);
	__type(value, struct process_state);
} states SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

/* An allocator call that has not returned yet. */
struct pending {
	__u64 sp; /* where its return address is; 0 if there is no such call */
	__u64 ip, return_address;
	union hook hook;
	__u32 generation;
	__u8 sampled, interval_shift, has_old, unused;
};

struct pending_block {
	struct pending call;
	__u64 size_bytes;
	__u64 first_argument;
	__u64 attributes;       /* BFC: where the AllocationAttributes are */
	struct block_value old; /* realloc: the record that goes back if the call fails */
};

struct thread_state {
	struct pending_block heap, tensor;
	struct pending driver;
	struct driver_event driver_event;
	struct python_thread_cache python;
	__u64 stranded_since_ns; /* see would_strand_return() */
};

/* Task storage would be neater, but it fails at random under preemption before Linux 6.2. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_THREADS);
	__type(key, __u32);
	__type(value, struct thread_state);
} threads SEC(".maps");

/*
 * A zeroed thread_state to copy from, since one is too large for the BPF stack. It is never
 * written.
 */
__u64 blank_thread[sizeof(struct thread_state) / 8] = {0};

static __always_inline void count_drop(enum drop drop)
{
	__sync_fetch_and_add(&drops[drop], 1);
}

/* The task's process id as our own /proc shows it, or 0. */
static __always_inline __u32 pid_of(struct task_struct *task)
{
	struct upid number;

	if (!foreign_pids)
		return BPF_CORE_READ(task, tgid);
	struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
	void *numbers = (void *)pid + bpf_core_field_offset(pid->numbers);

	if (BPF_CORE_READ(pid, level) < own_pid_level ||
	    bpf_probe_read_kernel(&number, sizeof(number),
				  numbers + own_pid_level * sizeof(number)))
		return 0;
	return number.namespace == own_pid_namespace ? number.nr : 0;
}

static __always_inline __u32 current_pid(void)
{
	if (foreign_pids)
		return pid_of((struct task_struct *)bpf_get_current_task());
	return bpf_get_current_task_btf()->tgid;
}

/* Newer kernels inline bpf_get_current_task_btf(), but not bpf_get_current_pid_tgid(). */
static __always_inline __u32 current_tid(void)
{
	return bpf_get_current_task_btf()->pid;
}

static __always_inline struct process_state *state_of(__u32 pid)
{
	struct watch *watch = bpf_map_lookup_elem(&watched, &pid);

	return watch ? bpf_map_lookup_elem(&states, &watch->slot) : NULL;
}

static __always_inline struct thread_state *find_thread(void)
{
	__u32 tid = current_tid();

	return bpf_map_lookup_elem(&threads, &tid);
}

static __always_inline struct thread_state *current_thread(void)
{
	__u32 tid = current_tid();
	struct thread_state *thread = bpf_map_lookup_elem(&threads, &tid);

	if (thread)
		return thread;
	bpf_map_update_elem(&threads, &tid, blank_thread, BPF_NOEXIST);
	thread = bpf_map_lookup_elem(&threads, &tid);
	if (!thread)
		count_drop(DROP_THREAD);
	return thread;
}

static __always_inline void charge_trap(struct process_state *state, struct source_state *source,
					__u64 price_ns)
{
	__u64 bit = 1ULL << (current_tid() & 63);

	if (!(state->threads_seen & bit))
		state->threads_seen |= bit;
	__sync_fetch_and_add(&source->trap_ns, price_ns);
}

/*
 * The batch size for counting costs. It is a prime, so that it does not line up with a loop in the
 * target.
 */
#define EVENTS_PER_BILL 31

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SOURCE_COUNT);
	__type(key, __u32);
	__type(value, __u32);
} unbilled_events SEC(".maps");

/*
 * Returns true for one event in EVENTS_PER_BILL on each CPU. That event adds the cost of the whole
 * batch, so the others need no atomic operation.
 */
static __always_inline bool is_turn_to_bill(__u32 source)
{
	__u32 *events = bpf_map_lookup_elem(&unbilled_events, &source);

	if (!events || ++*events < EVENTS_PER_BILL)
		return false;
	*events = 0;
	return true;
}

/*
 * The time that the machine-wide hooks have cost each CPU, excluding events of this tool's process.
 */
__u64 cpu_bills_ns[HOOK_SOURCE_COUNT][BILLED_CPUS] = {0};

static __always_inline void charge_cpu(enum source source, __u32 pid, __u64 cost_ns)
{
	if (pid != own_pid)
		cpu_bills_ns[source - UPROBE_SOURCE_COUNT]
			    [bpf_get_smp_processor_id() % BILLED_CPUS] += cost_ns;
}

static __always_inline void charge_work(struct source_state *source, __u64 since_ns)
{
	__u64 spent_ns = bpf_ktime_get_ns() - since_ns;

	/* A duration above 100 microseconds is mostly preemption, so it is capped. */
	__sync_fetch_and_add(&source->work_ns, spent_ns < 100000 ? spent_ns : 100000);
}

static __always_inline bool sample(__u64 size_bytes, __u8 shift)
{
	return !shift || is_sampled(size_bytes, shift, bpf_get_prandom_u32());
}

static __always_inline bool fills_a_sixteenth(__u64 used_bytes, __u64 record_bytes)
{
	return (used_bytes ^ (used_bytes + record_bytes + 8)) >= ring_bytes / 16;
}

/*
 * Sends a record that can be recovered from a map or from /proc if it is lost. Such records leave
 * the last eighth of the ring free for those that cannot be recovered. Waking user space costs the
 * target an interrupt, so unless `urgent` is set, that happens only as each sixteenth of the ring
 * fills. User space also polls on a timer.
 */
static __always_inline bool send_bulk(void *record, __u64 size, bool urgent)
{
	__u64 used = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
	bool wake = urgent || fills_a_sixteenth(used, size);

	if (used < ring_bytes - ring_bytes / 8 &&
	    !bpf_ringbuf_output(&ring, record, size, wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
		return true;
	count_drop(DROP_BULK);
	return false;
}

static __always_inline void send_vital(void *record, __u64 size, enum drop drop, __u64 wakeup)
{
	if (bpf_ringbuf_output(&ring, record, size, wakeup))
		count_drop(drop);
}
