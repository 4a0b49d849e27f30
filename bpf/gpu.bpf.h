/*
 * Records calls into the CUDA driver, and the usage and failures that framework allocators report.
 */
#pragma once

#include "bpf/tensor_origin_events.bpf.h"

/* c10::Device has its type in the first byte and its index in the second. */
#define DEVICE_TYPE_CUDA 1

static __always_inline bool is_cuda(__u64 device)
{
	return (__u8)device == DEVICE_TYPE_CUDA;
}

static __always_inline __u64 ordinal_of(__u64 device)
{
	return (__u8)(device >> 8);
}

GLOBAL_FUNCTION int note_cache_usage(struct process_state *state, const struct hit *hit)
{
	if (!state || !hit || !is_cuda(hit->arguments[4]))
		return 0;
	__u64 ordinal = ordinal_of(hit->arguments[4]);
	__s64 size_bytes = hit->arguments[1];

	barrier_var(ordinal);
	if (ordinal < MAX_DEVICES)
		state->cache_totals[ordinal] = (struct cache_totals){
			hit->arguments[2], hit->arguments[3], bpf_ktime_get_ns()};
	const struct source_state *source = &state->sources[SOURCE_DEVICE_TENSORS];

	if (size_bytes <= 0)
		remove_block(state, hit, hit->arguments[0], NULL);
	else if (announce_block(state, hit, hit->arguments[0], size_bytes, ordinal) &&
		 !source->skipped_classes && source->interval_shift <= SAMPLED_SHIFT)
		note_step_tensor(state, hit, hit->arguments[0], hit->arguments[2]);
	return 0;
}

/* A std::string starts with the address of its text and its length. */
static __always_inline void report_message(struct process_state *state, const struct hit *hit)
{
	struct cache_oom_event event = {.event = {EVENT_CACHE_OOM, .pid = hit->origin.pid}};
	__u64 *string = &event.totals.allocated_bytes;

	if (bpf_probe_read_user(string, 16, (void *)hit->arguments[1]) ||
	    bpf_probe_read_user(event.message_end, sizeof(event.message_end),
				(void *)(string[0] + string[1] - sizeof(event.message_end))))
		return;
	event.place = current_tid();
	capture_stack(state, &hit->origin, &event.stack_id);
	send_vital(&event, sizeof(event), DROP_CONTROL, BPF_RB_FORCE_WAKEUP);
}

GLOBAL_FUNCTION int note_cache_oom(struct process_state *state, const struct hit *hit)
{
	if (!state || !hit)
		return 0;
	if (hit->hook.flags & HOOK_MESSAGE)
		report_message(state, hit);
	else if (hit->hook.flags & HOOK_METHOD)
		report_failure(state, hit, hit->arguments[1], hit->arguments[0], NULL);
	else if (is_cuda(hit->arguments[3]))
		report_failure(state, hit, hit->arguments[0], ordinal_of(hit->arguments[3]),
			       &hit->arguments[1]);
	return 0;
}

/* Returns whether the call needs a return probe. */
GLOBAL_FUNCTION int enter_driver(const struct hit *hit)
{
	struct thread_state *thread = current_thread();

	if (!hit || !thread || is_nested(&thread->driver, hit))
		return false;
	struct driver_call *call = &thread->driver_event.call;

	begin_call(&thread->driver, hit);
	thread->stranded_since_ns = 0;
	__builtin_memset(call, 0, sizeof(*call));
	__builtin_memcpy(call->arguments, hit->arguments, sizeof(call->arguments));
	call->entry_ns = bpf_ktime_get_ns();
	return true;
}

static __always_inline void copy_structure(struct driver_call *call, __u64 index)
{
	barrier_var(index);
	if (index >= DRIVER_ARGUMENTS)
		return;
	__u64 address = call->arguments[index];
	__u64 in_page = SMALL_PAGE_BYTES - address % SMALL_PAGE_BYTES;

	/* A short structure may end where its mapping does. */
	barrier_var(in_page);
	if (bpf_probe_read_user(call->structure, DRIVER_STRUCT_BYTES, (void *)address) &&
	    in_page < DRIVER_STRUCT_BYTES)
		bpf_probe_read_user(call->structure, in_page, (void *)address);
}

#define DRIVER_EVENT_NS 300

/* With cudaMallocAsync, driver events can fill the ring before user space next polls it. */
static __always_inline void send_driver_event(struct driver_event *event)
{
	bool wake = fills_a_sixteenth(bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA), sizeof(*event));

	send_vital(event, sizeof(*event), DROP_DRIVER,
		   wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

GLOBAL_FUNCTION int leave_driver(struct process_state *state, const struct hit *hit)
{
	struct thread_state *thread = find_thread();

	if (!state || !hit || !thread || !end_call(&thread->driver, hit))
		return 0;
	union hook hook = thread->driver.hook;
	struct driver_event *event = &thread->driver_event;
	struct driver_call *call = &event->call;

	event->event = (struct event){EVENT_DRIVER, .pid = hit->origin.pid};
	event->stack_id = 0;
	call->return_ns = bpf_ktime_get_ns();
	call->tid = current_tid();
	call->host_pid = bpf_get_current_task_btf()->tgid;
	call->result = hit->result;
	call->operation = hook.operation;
	for (int i = 0; i < 2; i++)
		if (hook.outputs & 1 << i)
			bpf_probe_read_user(&call->outputs[i], 8, (void *)call->arguments[i]);
	copy_structure(call, hook.structure - 1ULL);
	struct source_state *source = &state->sources[SOURCE_DRIVER];

	/*
	 * Calls with HOOK_THINNED are sampled by size, which is their second argument. A failed
	 * call always gets a stack.
	 */
	if (hook.flags & HOOK_THINNED && !call->result) {
		call->interval_shift = source->interval_shift;
		call->was_passed_over = !sample(call->arguments[1], call->interval_shift);
	}
	if (hook.flags & HOOK_TAKES_STACK && !call->was_passed_over)
		capture_stack(state, &hit->origin, &event->stack_id);
	send_driver_event(event);
	/*
	 * Only the cost that sampling can avoid is added to `work_ns`. The rest is added to
	 * `trap_ns`, the fixed cost.
	 */
	if (event->stack_id)
		charge_work(source, call->return_ns);
	else
		__sync_fetch_and_add(&source->trap_ns, DRIVER_EVENT_NS);
	return 0;
}
