/* Traces page faults, to find the code that first touched a page or wrote to a shared one. */
#pragma once

#include "bpf/stack.h"

#define FAULT_PRESENT 1
#define FAULT_WRITE 2
#define SEEN_REGION_ENTRIES (1 << 15)

/*
 * Each entry is a hash of a process and a 2 MiB region in which it faulted. The low 16 bits hold
 * the process's count of unmaps at that time.
 */
__u64 seen_regions[SEEN_REGION_ENTRIES] = {0};

enum novelty {
	REGION_KNOWN,
	REGION_REUSED, /* something has been unmapped since its last fault */
	REGION_NEW,
};

/*
 * The tracepoint fires before the kernel decides how much memory to bring in. A huge page, or a
 * group of file pages, causes only one fault, which is unlikely to be on a sampled page. So the
 * first fault in each 2 MiB region is recorded too, and pages without a record of their own are
 * attributed to that fault.
 */
static __always_inline enum novelty visit_region(const struct process_state *state, __u32 pid,
						 __u64 address, __u64 error)
{
	__u64 region = address >> REGION_BITS << 2 | (error & (FAULT_PRESENT | FAULT_WRITE));
	__u64 hash = abi_mix(state->image + pid, region);
	__u64 *entry = &seen_regions[(hash >> 16) % SEEN_REGION_ENTRIES];
	__u64 mark = (hash & ~0xffffULL) | (__u16)state->unmaps;
	__u64 difference = *entry ^ mark;

	/*
	 * An unmap may have been missed. Code that refills a region starts at its first page, so a
	 * fault there counts as reuse.
	 */
	if (!difference)
		return address % REGION_BYTES < PAGE_BYTES ? REGION_REUSED : REGION_KNOWN;
	*entry = mark;
	return difference > 0xffff ? REGION_NEW : REGION_REUSED;
}

static __always_inline int on_fault(__u64 address, __u64 error)
{
	__u32 pid = current_pid();
	struct process_state *state = state_of(pid);

	if (!state || state->sources[SOURCE_PAGES].muted) {
		if (is_turn_to_bill(SOURCE_PAGES))
			charge_cpu(SOURCE_PAGES, pid, (__u64)EVENTS_PER_BILL * prices.fault_ns);
		return 0;
	}
	struct source_state *source = &state->sources[SOURCE_PAGES];

	if (is_turn_to_bill(SOURCE_PAGES))
		charge_trap(state, source, (__u64)EVENTS_PER_BILL * prices.fault_ns);
	if ((error & (FAULT_PRESENT | FAULT_WRITE)) == FAULT_PRESENT)
		return 0;
	enum novelty novelty = visit_region(state, pid, address, error);
	bool is_sampled_page = (address ^ sampled_page(address)) < PAGE_BYTES;

	if (novelty == REGION_KNOWN && !is_sampled_page)
		return 0;
	__u8 flags =
		(error & FAULT_WRITE ? FLAG_WRITE : 0) | (error & FAULT_PRESENT ? FLAG_PRESENT : 0);
	struct fault_event event = {
		{EVENT_FAULT, flags, .pid = pid}, address, 0, bpf_ktime_get_ns()};

	if (novelty == REGION_NEW || sample(CHUNK_BYTES, source->interval_shift))
		capture_user_stack(state, pid, &event.stack_id);
	if (event.stack_id || is_sampled_page)
		send_bulk(&event, sizeof(event), false);
	if (event.stack_id)
		charge_work(source, event.time_ns);
	return 0;
}

#include ARCH_FILE(fault_hooks.bpf.h)
