/* Records the live blocks of the heap and tensor allocators. */
#pragma once

#include "bpf/stack.h"

/* Only sampled blocks are here, so any other free costs one lookup and sends nothing. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct block_key);
	__type(value, struct block_value);
} blocks SEC(".maps");

/* One hit of a uprobe. */
struct hit {
	union hook hook;
	__u64 arguments[DRIVER_ARGUMENTS];
	__u64 result;
	struct origin origin;
	__u32 generation;
};

static __always_inline struct source_state *source_of(struct process_state *state, union hook hook)
{
	return &state->sources[hook.source % UPROBE_SOURCE_COUNT];
}

static __always_inline __u64 chosen_argument(const struct hit *hit)
{
	__u8 index = hit->hook.argument;

	return index == 0 ? hit->arguments[0] : index == 1 ? hit->arguments[1] : hit->arguments[2];
}

/*
 * Whether tensors of this size are skipped, because only the size classes that grow are being
 * recorded.
 */
GLOBAL_FUNCTION int is_skipped(__u64 skipped_classes, __u64 size_bytes)
{
	return skipped_classes >> (size_class(size_bytes) & 63) & 1;
}

static __always_inline bool wants_block(struct source_state *source, union hook hook,
					__u64 size_bytes, __u8 interval_shift)
{
	if (hook.source == SOURCE_DEVICE_TENSORS) {
		__sync_fetch_and_add(&source->requests, 1);
		if (source->skipped_classes && is_skipped(source->skipped_classes, size_bytes))
			return false;
	}
	if (source->frees_only || size_bytes < min_size_bytes || size_bytes > max_size_bytes)
		return false;
	if (sample_rate > 1 && bpf_get_prandom_u32() % sample_rate)
		return false;
	return sample(size_bytes, interval_shift);
}

static __always_inline void start_block_event(struct block_event *event, const struct hit *hit,
					      __u8 type, __u64 address)
{
	event->event = (struct event){type, .source = hit->hook.source, .pid = hit->origin.pid};
	event->key = (struct block_key){address, hit->generation};
}

static __always_inline void store_block(struct block_event *event)
{
	if (bpf_map_update_elem(&blocks, &event->key, &event->value, BPF_ANY))
		count_drop(DROP_BLOCK);
	else
		send_bulk(event, sizeof(*event), false);
}

static __always_inline void add_block(struct process_state *state, const struct hit *hit,
				      __u64 address, __u64 size_bytes, __u64 detail)
{
	struct block_event event;

	start_block_event(&event, hit, EVENT_ALLOC, address);
	event.value = (struct block_value){size_bytes, 0, bpf_ktime_get_ns(), detail};
	capture_stack(state, &hit->origin, &event.value.stack_id);
	store_block(&event);
	charge_work(source_of(state, hit->hook), event.value.time_ns);
}

/* For hooks that are told of a block once it exists. Returns whether it was recorded. */
static __always_inline bool announce_block(struct process_state *state, const struct hit *hit,
					   __u64 address, __u64 size_bytes, __u64 place)
{
	struct source_state *source = source_of(state, hit->hook);
	__u64 shift = source->interval_shift;

	if (!address || !wants_block(source, hit->hook, size_bytes, shift))
		return false;
	add_block(state, hit, address, size_bytes, shift << DETAIL_SHIFT_AT | place);
	return true;
}

#define FREE_WORK_NS 150

/*
 * Call this at the entry of the freeing function: once the allocator has the block back, another
 * thread may get the same address. For a reallocation, the block's record is copied to `moving`.
 */
static __always_inline bool remove_block(struct process_state *state, const struct hit *hit,
					 __u64 address, struct block_value *moving)
{
	struct {
		struct event event;
		struct block_key key;
	} event = {{EVENT_FREE, moving ? FLAG_MOVING : 0, hit->hook.source, .pid = hit->origin.pid},
		   {address, hit->generation}};
	struct block_value *value = address ? bpf_map_lookup_elem(&blocks, &event.key) : NULL;

	if (!value)
		return false;
	if (moving)
		*moving = *value;
	bpf_map_delete_elem(&blocks, &event.key);
	send_bulk(&event, sizeof(event), false);
	__sync_fetch_and_add(&source_of(state, hit->hook)->work_ns, FREE_WORK_NS);
	return true;
}

/*
 * Whether the hit comes from within a hooked call that has not returned, directly or by a tail
 * jump. Only the outermost call is recorded. A call that was left by an exception or longjmp()
 * counts as returned.
 */
static __always_inline bool is_nested(const struct pending *outer, const struct hit *hit)
{
	if (outer->sp < hit->origin.sp || outer->generation != hit->generation)
		return false;
	if (outer->sp == hit->origin.sp && outer->ip == hit->origin.pc)
		return false;
	if (!(outer->hook.flags & HOOK_RETURN_SITES))
		return bpf_get_current_task_btf()->utask->return_instances != NULL;
	/* Another tracer's return probe has replaced the return address with a trampoline. */
	if (bpf_get_current_task_btf()->utask->return_instances->stack == outer->sp)
		return true;
	return is_still_on_stack(outer->sp, outer->return_address, hit->origin.bp, hit->origin.bx);
}

static __always_inline void begin_call(struct pending *call, const struct hit *hit)
{
	call->sp = hit->origin.sp;
	call->ip = hit->origin.pc;
	call->hook = hit->hook;
	call->generation = hit->generation;
	if (hit->hook.flags & HOOK_RETURN_SITES)
		read_caller(&hit->origin.sp, &hit->origin.bx, &call->return_address);
}

/* Whether the hit, whose origin is now the caller's frame, is the return of this call. */
static __always_inline bool end_call(struct pending *call, const struct hit *hit)
{
	if (call->sp + RETURN_ADDRESS_BYTES != hit->origin.sp ||
	    call->generation != hit->generation)
		return false;
	call->sp = 0;
	return true;
}

static __always_inline struct pending_block *pending_of(struct thread_state *thread,
							union hook hook)
{
	return hook.source == SOURCE_HEAP ? &thread->heap : &thread->tensor;
}

/* Saturates, so that a request which must fail is not taken for one of size 0. */
static __always_inline __u64 product(__u64 a, __u64 b)
{
	__u64 whole = a * b;

	barrier_var(whole);
	return (a | b) >> 32 && a && whole / a != b ? ~0ULL : whole;
}

static __always_inline __u64 requested_bytes(const struct hit *hit)
{
	switch (hit->hook.shape) {
	case SHAPE_CALLOC:
		return product(hit->arguments[0], hit->arguments[1]);
	case SHAPE_REALLOCARRAY:
		return product(hit->arguments[1], hit->arguments[2]);
	default:
		return chosen_argument(hit);
	}
}

static __always_inline bool reallocates(union hook hook)
{
	return hook.shape == SHAPE_REALLOC || hook.shape == SHAPE_REALLOCARRAY;
}

/* Returns whether the call needs a return probe. */
GLOBAL_FUNCTION int enter_allocation(struct process_state *state, const struct hit *hit)
{
	if (!state || !hit)
		return false;
	struct source_state *source = source_of(state, hit->hook);
	__u64 size_bytes = requested_bytes(hit);
	__u8 shift = source->interval_shift;
	bool sampled = wants_block(source, hit->hook, size_bytes, shift);

	if (!sampled && hit->hook.flags & HOOK_LEAF)
		return false;
	struct thread_state *thread = current_thread();

	if (!thread)
		return false;
	struct pending_block *pending = pending_of(thread, hit->hook);

	if (is_nested(&pending->call, hit))
		return false;
	begin_call(&pending->call, hit);
	thread->stranded_since_ns = 0;
	pending->call.sampled = sampled;
	pending->call.interval_shift = shift;
	pending->size_bytes = size_bytes;
	pending->first_argument = hit->arguments[0];
	pending->attributes = hit->arguments[3];
	pending->call.has_old = reallocates(hit->hook) &&
				remove_block(state, hit, hit->arguments[0], &pending->old);
	return true;
}

static __always_inline void restore_block(const struct hit *hit,
					  const struct pending_block *pending)
{
	struct block_event event;

	start_block_event(&event, hit, EVENT_ALLOC, pending->first_argument);
	event.value = pending->old;
	store_block(&event);
}

/*
 * Reports that a framework's allocator ran out of memory. `place` is a CUDA device ordinal or the
 * address of an allocator instance.
 */
static __always_inline void report_failure(struct process_state *state, const struct hit *hit,
					   __u64 size_bytes, __u64 place, const __u64 *totals)
{
	struct cache_oom_event event = {.event = {EVENT_CACHE_OOM, .pid = hit->origin.pid},
					.size_bytes = size_bytes,
					.place = place};

	if (totals)
		event.totals = (struct cache_totals){totals[0], totals[1], bpf_ktime_get_ns()};
	capture_stack(state, &hit->origin, &event.stack_id);
	send_vital(&event, sizeof(event), DROP_CONTROL, BPF_RB_FORCE_WAKEUP);
}

/*
 * Whether a failed allocation matters. Callers of the BFC allocator (TensorFlow, XLA) also ask for
 * optional scratch space, and then clear `retry_on_failure`, the first member of the attributes.
 */
static __always_inline bool was_needed(const struct pending_block *pending)
{
	__u8 is_retried = true;

	return bpf_probe_read_user(&is_retried, 1, (void *)pending->attributes) || is_retried;
}

GLOBAL_FUNCTION int leave_allocation(struct process_state *state, const struct hit *hit)
{
	struct thread_state *thread = find_thread();

	if (!state || !hit || !thread)
		return 0;
	struct pending_block *pending = pending_of(thread, hit->hook);

	if (!end_call(&pending->call, hit))
		return 0;
	union hook hook = pending->call.hook;
	__u64 address = hit->result;
	__u64 detail = (__u64)pending->call.interval_shift << DETAIL_SHIFT_AT;

	if (hook.shape == SHAPE_POSIX_MEMALIGN) {
		if ((int)hit->result)
			return 0;
		bpf_probe_read_user(&address, sizeof(address), (void *)pending->first_argument);
	}
	if (hook.flags & HOOK_METHOD)
		detail |= pending->first_argument;
	if (address && pending->call.sampled)
		add_block(state, hit, address, pending->size_bytes, detail);
	else if (!address && pending->call.has_old && pending->size_bytes)
		restore_block(hit, pending);
	else if (!address && hook.flags & HOOK_METHOD && pending->size_bytes && was_needed(pending))
		report_failure(state, hit, pending->size_bytes, pending->first_argument, NULL);
	return 0;
}
