/* The uprobe programs. The attach cookie says what each probe is for. */
#pragma once

#include "bpf/gpu.bpf.h"
#include "bpf/probe_groups.bpf.h"

/* Set before loading. */
const volatile bool grouped_probes = false;

/*
 * With cold caches, the kernel's trap handling slows down by this many times as much as our lookup
 * of the process does.
 */
#define TRAP_PER_LOOKUP 5
#define WARM_LOOKUP_NS 30

/*
 * Estimates the extra cost of a trap with cold caches. Trap costs are measured in a warm loop, but
 * in a large program that seldom hits a probe, the kernel's code and data have left the caches and
 * a trap costs several times more. The estimate is based on the duration of the process lookup,
 * which began at `since_ns`.
 */
static __always_inline __u64 cold_surcharge_ns(__u64 since_ns)
{
	__u64 now_ns = bpf_ktime_get_ns();
	__s64 clock_ns = bpf_ktime_get_ns() - now_ns, lookup_ns = now_ns - since_ns - clock_ns;
	__s64 price_ns = prices.emulated_ns, late_ns = lookup_ns - WARM_LOOKUP_NS;

	/* Anything longer than a whole trap was mostly an interrupt. */
	return late_ns <= 0 ? 0 : TRAP_PER_LOOKUP * (late_ns < price_ns ? late_ns : price_ns);
}

/*
 * Fills in the fields that entries and returns share, and counts the trap's cost. Returns NULL if
 * the hit is to be ignored.
 */
static __always_inline struct process_state *begin_hit(struct pt_regs *regs, struct hit *hit,
						       bool is_return)
{
	/*
	 * Copy the registers first, so that less is kept across calls: on Linux 6.1 the BPF stack
	 * has no room to spare.
	 */
	hit->result = RESULT_OF(regs);
	hit->origin = (struct origin){PC_OF(regs), regs->sp, BP_OF(regs), BX_OF(regs), 0, 0};
	hit->hook.cookie = bpf_get_attach_cookie(regs);
	if (!is_return && grouped_probes) {
		hit->hook.cookie = cookie_of_site(hit->hook.cookie);
		if (hit->hook.cookie == UNKNOWN_SITE)
			return NULL;
	}
	__u64 since_ns = is_turn_to_bill(hit->hook.source) ? bpf_ktime_get_ns() : 0;

	hit->origin.pid = current_pid();
	struct watch *watch = bpf_map_lookup_elem(&watched, &hit->origin.pid);
	/* A vfork() child shares its parent's probes, but its blocks are not the parent's. */
	struct process_state *state =
		watch && !watch->borrowed ? bpf_map_lookup_elem(&states, &watch->slot) : NULL;

	if (!state)
		return NULL;
	__u64 price_ns = since_ns ? EVENTS_PER_BILL * cold_surcharge_ns(since_ns) : 0;
	struct source_state *source = source_of(state, hit->hook);

	price_ns += is_return                        ? prices.return_ns
		    : hit->hook.flags & HOOK_STEPPED ? prices.stepped_ns
						     : prices.emulated_ns;
	charge_trap(state, source, price_ns);
	hit->generation = source->generation;
	return hit->generation ? state : NULL;
}

static __always_inline void leave(struct process_state *state, const struct hit *hit)
{
	if (hit->hook.source == SOURCE_DRIVER)
		leave_driver(state, hit);
	else
		leave_allocation(state, hit);
}

GLOBAL_FUNCTION int note_announcement(struct process_state *state, const struct hit *hit)
{
	if (state && hit && announce_block(state, hit, hit->arguments[1], hit->arguments[2], 0))
		note_step_tensor(state, hit, hit->arguments[1], 0);
	return 0;
}

/*
 * Whether this hit is in a handler on the alternate signal stack that interrupted an allocator
 * call. Recording the hit would overwrite that call's record.
 */
static __always_inline bool interrupts_allocation(const struct hit *hit)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	__u64 start = task->sas_ss_sp, size_bytes = task->sas_ss_size;
	struct thread_state *thread = hit->origin.sp - start < size_bytes ? find_thread() : NULL;
	const struct pending *call = thread ? &pending_of(thread, hit->hook)->call : NULL;

	return call && call->sp && call->sp - start >= size_bytes &&
	       call->generation == hit->generation;
}

/* Returns whether the call needs a return probe. */
static __always_inline bool on_entry(struct pt_regs *regs, struct hit *hit)
{
	struct process_state *state = begin_hit(regs, hit, false);

	if (!state)
		return false;
	read_call_arguments(regs, hit->arguments);

	switch (hit->hook.shape) {
	case SHAPE_FREE:
		remove_block(state, hit, chosen_argument(hit), NULL);
		return false;
	case SHAPE_ANNOUNCE:
		note_announcement(state, hit);
		return false;
	case SHAPE_CACHE_USAGE:
		note_cache_usage(state, hit);
		return false;
	case SHAPE_CACHE_OOM:
		note_cache_oom(state, hit);
		return false;
	case SHAPE_CLEARING_EXIT:
		if ((int)hit->arguments[1])
			return false;
		hit->result = hit->arguments[0];
		/* fall through */
	case SHAPE_RETURN_SITE:
		read_caller(&hit->origin.sp, &hit->origin.bx, &hit->origin.pc);
		hit->origin.pc -= 1;
		hit->origin.sp += RETURN_ADDRESS_BYTES;
		leave(state, hit);
		return false;
	case SHAPE_DRIVER:
		return enter_driver(hit);
	default:
		if (!interrupts_allocation(hit))
			return enter_allocation(state, hit);
		count_drop(DROP_RETURN);
		return false;
	}
}

static __always_inline void on_return(struct pt_regs *regs, struct hit *hit)
{
	struct process_state *state = begin_hit(regs, hit, true);

	hit->origin.pc -= 1;
	if (state)
		leave(state, hit);
}

SEC("uprobe")
int probe_entry(struct pt_regs *regs)
{
	struct hit hit = {0};

	on_entry(regs, &hit);
	return 0;
}

SEC("uprobe")
int probe_return(struct pt_regs *regs)
{
	union hook hook = {.cookie = bpf_get_attach_cookie(regs)};
	struct hit hit = {0};

	/*
	 * A trace event that several processes share (a probe group) runs this once for each
	 * return, so it needs no check of the pid.
	 */
	if (grouped_probes || hook.owner_pid == current_pid())
		on_return(regs, &hit);
	return 0;
}

#define STRANDED_PATIENCE_NS 1000000000ULL

/*
 * Whether arming a return probe at `sp` is unsafe. A new return probe makes the kernel discard
 * those pending at lower stack addresses, and it kills the process if one of those calls then
 * returns. That can happen when a signal handler or a coroutine runs on a higher stack. A pending
 * call that is within a page, or stays pending for 1 s, is assumed to have been left by longjmp().
 */
static __always_inline bool would_strand_return(__u64 sp)
{
	__u64 pending_sp = bpf_get_current_task_btf()->utask->return_instances->stack;

	if (!pending_sp || pending_sp + SMALL_PAGE_BYTES >= sp)
		return false;
	struct thread_state *thread = current_thread();
	__u64 now_ns = bpf_ktime_get_ns();

	if (thread && !thread->stranded_since_ns)
		thread->stranded_since_ns = now_ns;
	return !thread || now_ns - thread->stranded_since_ns < STRANDED_PATIENCE_NS;
}

/*
 * Handles both entry and return. Returning 1 at the entry skips the return's trap. The two cases
 * are told apart by address, which works on every kernel; the kfunc for this purpose has different
 * types on different kernels.
 */
SEC("uprobe")
int probe_session(struct pt_regs *regs)
{
	struct hit hit = {0};

	if (PC_OF(regs) != bpf_get_func_ip(regs)) {
		on_return(regs, &hit);
		return 0;
	}
	if (!would_strand_return(regs->sp))
		return on_entry(regs, &hit) ? 0 : 1;
	count_drop(DROP_RETURN);
	return 1;
}
