/* Traces the system calls that change an address space. */
#pragma once

#include "bpf/stack.h"

enum {
	PROT_EXEC = 4,
	MAP_SHARED = 1,
	MAP_FIXED = 0x10,
	MAP_ANONYMOUS = 0x20,
	MADV_DONTNEED = 4,
	MADV_REMOVE = 9,
	MADV_POPULATE_READ = 22,
	MADV_POPULATE_WRITE = 23,
	TMPFS_MAGIC = 0x01021994,
	S_IFMT = 0170000,
	S_IFREG = 0100000,
	MAX_ERRNO = 4095,
};

#define HUGETLBFS_MAGIC 0x958458f6U

struct syscall {
	__u64 number, result;
	__u64 arguments[6];
};

static __always_inline struct file *file_of(__u32 fd)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	struct file *file = NULL;

	bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(task, files, fdt, fd) + fd);
	return file;
}

static __always_inline struct inode *inode_of(__u32 fd)
{
	struct file *file = file_of(fd);

	return BPF_CORE_READ(file, f_inode);
}

static __always_inline enum backing backing_of(__u32 flags, __u32 fd)
{
	if (flags & MAP_ANONYMOUS)
		return flags & MAP_SHARED ? BACKING_SHARED_MEMORY : BACKING_NONE;
	struct inode *inode = inode_of(fd);

	if ((BPF_CORE_READ(inode, i_mode) & S_IFMT) != S_IFREG)
		return BACKING_NONE;
	__u32 magic = BPF_CORE_READ(inode, i_sb, s_magic);

	return magic == TMPFS_MAGIC || magic == HUGETLBFS_MAGIC ? BACKING_SHARED_MEMORY
								: BACKING_FILE;
}

/* Fills in the event, and returns false if the call is of no interest. */
static __always_inline bool describe_call(const struct syscall *call, struct mapping_event *event)
{
	__u64 advice = (int)call->arguments[2];

	event->address = call->arguments[0];
	event->size_bytes = call->arguments[1];
	switch (call->number) {
	case SYS_MMAP:
		event->call = CALL_MMAP;
		event->address = call->result;
		event->protection = call->arguments[2];
		event->flags = call->arguments[3];
		event->backing = backing_of(event->flags, call->arguments[4]);
		return true;
	case SYS_MUNMAP:
		event->call = CALL_MUNMAP;
		return event->size_bytes && event->address % PAGE_BYTES == 0;
	case SYS_MREMAP:
		event->call = CALL_MREMAP;
		event->old_address = call->arguments[0];
		event->old_size_bytes = call->arguments[1];
		event->address = call->result;
		event->size_bytes = call->arguments[2];
		event->flags = call->arguments[3];
		return true;
	case SYS_BRK:
	case SYS_SHMAT:
		event->call = call->number == SYS_BRK ? CALL_BRK : CALL_SHMAT;
		event->address = call->result;
		event->size_bytes = 0;
		return true;
	case SYS_SHMDT:
		event->call = CALL_SHMDT;
		return true;
	case SYS_MADVISE:
		event->call = advice == MADV_DONTNEED || advice == MADV_REMOVE ? CALL_DISCARD
									       : CALL_POPULATE;
		return want_pages && (event->call == CALL_DISCARD || advice == MADV_POPULATE_READ ||
				      advice == MADV_POPULATE_WRITE);
	case SYS_MLOCKALL:
		event->address = 0;
		event->size_bytes = 1ULL << 56;
		/* fall through */
	default:
		event->call = CALL_POPULATE;
		return want_pages;
	}
}

/*
 * The size assumed for sampling a brk() call. The real growth is not known here, and is usually at
 * least this.
 */
#define TYPICAL_BRK_BYTES (128 << 10)

GLOBAL_FUNCTION int note_syscall(struct process_state *state, const struct syscall *call, __u32 pid)
{
	struct mapping_event event = {.event = {EVENT_MAPPING, .pid = pid}};

	if (!state || !call)
		return 0;
	struct source_state *source = &state->sources[SOURCE_MAPPINGS];

	/*
	 * A hook whose events are muted stays attached, so it still has a cost. That cost is added
	 * to `work_ns`, which counts against the budget of the whole process.
	 */
	if (source->muted)
		__sync_fetch_and_add(&source->work_ns, prices.syscall_ns / 4);
	else
		charge_trap(state, source, prices.syscall_ns);
	if (call->result >= (__u64)-MAX_ERRNO || !describe_call(call, &event))
		return 0;
	bool is_code = event.protection & PROT_EXEC && !(event.flags & MAP_ANONYMOUS);
	bool releases =
		event.call == CALL_MUNMAP || event.call == CALL_DISCARD || event.call == CALL_SHMDT;

	if (!is_code && (source->muted || (!want_pages && !want_mappings)))
		return 0;
	if (releases || event.call == CALL_BRK || event.call == CALL_MREMAP ||
	    event.flags & MAP_FIXED)
		state->unmaps++;
	event.time_ns = bpf_ktime_get_ns();
	event.interval_shift = source->interval_shift;
	if (!releases && sample(event.size_bytes ?: TYPICAL_BRK_BYTES, event.interval_shift))
		capture_user_stack(state, pid, &event.stack_id);
	if (is_code) {
		place_library(pid, inode_of(call->arguments[4]), call->result - call->arguments[5]);
		send_vital(&event, sizeof(event), DROP_CONTROL, BPF_RB_FORCE_WAKEUP);
	} else {
		send_bulk(&event, sizeof(event), false);
	}
	if (event.stack_id)
		charge_work(source, event.time_ns);
	return 0;
}

/* The registers still hold the arguments when a system call ends. */
static __always_inline int on_syscall(const struct pt_regs *regs, __u64 number, __u64 result)
{
	__u32 pid = current_pid();
	struct process_state *state = state_of(pid);

	if (!state || is_32_bit_call())
		return 0;
	struct syscall call = {.number = number, .result = result};

	read_syscall_arguments(regs, call.arguments);
	note_syscall(state, &call, pid);
	return 0;
}

/*
 * munmap() is recorded at its entry: by the time it returns, another thread may have mapped the
 * same range and sent its event first. These "narrow" hooks attach to individual system calls, so
 * they do not slow the others.
 */
SEC("fentry/" SYSCALL_PREFIX "munmap")
int narrow_munmap(__u64 *arguments)
{
	return on_syscall((struct pt_regs *)arguments[0], SYS_MUNMAP, 0);
}

#define NARROW_HOOK(name, number)                                                                  \
	SEC("fexit/" SYSCALL_PREFIX #name)                                                         \
	int narrow_##name(__u64 *arguments)                                                        \
	{                                                                                          \
		return on_syscall((struct pt_regs *)arguments[0], number, arguments[1]);           \
	}

NARROW_HOOK(mmap, SYS_MMAP)
NARROW_HOOK(brk, SYS_BRK)
NARROW_HOOK(mremap, SYS_MREMAP)
NARROW_HOOK(madvise, SYS_MADVISE)
NARROW_HOOK(shmat, SYS_SHMAT)
NARROW_HOOK(shmdt, SYS_SHMDT)
NARROW_HOOK(mlock, SYS_MLOCK)
NARROW_HOOK(mlock2, SYS_MLOCK2)
NARROW_HOOK(mlockall, SYS_MLOCKALL)

/*
 * Counts the cost of the hooks that run on every system call. It does so in batches, because
 * looking up the process on each call would add to that cost.
 */
static __always_inline void bill_wide_hooks(void)
{
	if (!is_turn_to_bill(SOURCE_MAPPINGS))
		return;
	__u64 cost_ns = (__u64)EVENTS_PER_BILL * prices.wide_hook_ns;
	__u32 pid = current_pid();
	struct process_state *state = state_of(pid);

	charge_cpu(SOURCE_MAPPINGS, pid, cost_ns);
	if (state)
		charge_trap(state, &state->sources[SOURCE_MAPPINGS], cost_ns);
}

/*
 * On a kernel without function tracing, these two "wide" hooks run on every system call of the
 * machine.
 */
SEC("tp_btf/sys_enter")
int wide_enter(__u64 *arguments)
{
	if (arguments[1] != SYS_MUNMAP)
		return 0;
	return on_syscall((struct pt_regs *)arguments[0], SYS_MUNMAP, 0);
}

SEC("tp_btf/sys_exit")
int wide_exit(__u64 *arguments)
{
	const struct pt_regs *regs = (struct pt_regs *)arguments[0];

	switch (SYSCALL_OF(regs)) {
	case SYS_MMAP:
	case SYS_BRK:
	case SYS_MREMAP:
	case SYS_MADVISE:
	case SYS_SHMAT:
	case SYS_SHMDT:
	case SYS_MLOCK:
	case SYS_MLOCK2:
	case SYS_MLOCKALL:
		return on_syscall(regs, SYSCALL_OF(regs), arguments[1]);
	default:
		bill_wide_hooks();
		return 0;
	}
}
