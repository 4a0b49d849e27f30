/*
 * Samples the slab objects and pages that the kernel allocates for itself, and keeps those that
 * are live in a map. These programs are loaded only while the `kernel` layer is on.
 */
#pragma once

#include "bpf/kernel_memory_abi.h"
#include "bpf/stack.h"

#define GFP_MOVABLE 0x08
#define GFP_RECLAIMABLE 0x10
/*
 * __GFP_IO, __GFP_FS and __GFP_DIRECT_RECLAIM. A request with none of them may come from an
 * interrupt, which has nothing to do with the task that it interrupted.
 */
#define GFP_OF_A_TASK (0x40 | 0x80 | 0x400)

/* One hook can interrupt another, though not itself, so each has a buffer of its own. */
enum kernel_hook {
	KERNEL_HOOK_KMALLOC,
	KERNEL_HOOK_CACHE,
	KERNEL_HOOK_PAGES,
	KERNEL_HOOK_COUNT,
};

struct kernel_sampling kernel_sampling = {0};

/*
 * The live sampled blocks. The map is preallocated, since its hooks run inside the kernel's
 * allocators.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_KERNEL_BLOCKS);
	__type(key, __u64);
	__type(value, struct kernel_block);
} kmem_blocks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, KERNEL_HOOK_COUNT);
	__type(key, __u32);
	__type(value, struct kernel_stack_event);
} kmem_stacks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct kernel_hook_counts);
} kmem_counts SEC(".maps");

static __always_inline struct kernel_hook_counts *kernel_counts(void)
{
	__u32 only = 0;

	return bpf_map_lookup_elem(&kmem_counts, &only);
}

static __always_inline int forget_kernel_block(__u64 address)
{
	struct kernel_hook_counts *counts = kernel_counts();

	if (counts)
		counts->events++;
	/* A lookup takes no lock, and nearly always finds nothing. */
	if (bpf_map_lookup_elem(&kmem_blocks, &address) &&
	    bpf_map_delete_elem(&kmem_blocks, &address))
		count_drop(DROP_KERNEL_BLOCK);
	return 0;
}

static __always_inline __u64 capture_kernel_stack(void *context, __u32 hook)
{
	struct kernel_stack_event *event = bpf_map_lookup_elem(&kmem_stacks, &hook);
	__u64 id = kernel_sampling.salt;

	if (!event || bpf_get_stack(context, event->addresses, sizeof(event->addresses), 0) <= 0)
		return 0;
	for (int i = 0; i < MAX_KERNEL_FRAMES; i++)
		id = abi_mix(id, event->addresses[i]);
	id |= 1ULL << 63;
	__u64 *sent = &sent_stacks[id % SENT_STACK_ENTRIES];

	event->event = (struct event){.type = EVENT_KERNEL_STACK};
	event->stack_id = id;
	event->time_ns = bpf_ktime_get_ns();
	if (*sent != id && send_bulk(event, sizeof(*event), false))
		*sent = id;
	return id;
}

static __always_inline int on_kernel_allocation(void *context, enum kernel_hook hook, __u64 address,
						__u64 size_bytes, __u32 flags)
{
	__u8 shift = kernel_sampling.interval_shift;

	/*
	 * Objects that are freed in bulk pass no tracepoint, so drop any old record of this
	 * address.
	 */
	forget_kernel_block(address);
	/* Movable pages are a process's own memory or page cache. */
	if (!address || flags & (GFP_MOVABLE | GFP_RECLAIMABLE) || kernel_sampling.frees_only ||
	    !sample(size_bytes, shift))
		return 0;
	__u32 pid = flags & GFP_OF_A_TASK ? current_pid() : 0;
	struct process_state *state = state_of(pid);

	if (!state && (!kernel_sampling.wants_unowned || pid == own_pid))
		return 0;
	struct kernel_block block = {.time_ns = bpf_ktime_get_ns(),
				     .size_bytes = size_bytes,
				     .pid = state ? pid : 0,
				     .interval_shift = shift,
				     .is_pages = hook == KERNEL_HOOK_PAGES};
	struct kernel_hook_counts *counts = kernel_counts();

	block.kernel_stack_id = capture_kernel_stack(context, hook);
	if (state)
		capture_user_stack(state, pid, &block.user_stack_id);
	if (bpf_map_update_elem(&kmem_blocks, &address, &block, BPF_ANY))
		count_drop(DROP_KERNEL_BLOCK);
	if (counts)
		counts->sampling_ns += bpf_ktime_get_ns() - block.time_ns;
	return 0;
}

/* The hooks on frees come first, so that they are attached first. */
SEC("raw_tp/kfree")
int kmem_free(__u64 *arguments)
{
	return forget_kernel_block(arguments[1]);
}

SEC("raw_tp/kmem_cache_free")
int kmem_free_object(__u64 *arguments)
{
	return forget_kernel_block(arguments[1]);
}

SEC("raw_tp/mm_page_free")
int kmem_free_pages(__u64 *arguments)
{
	return forget_kernel_block(arguments[0]);
}

SEC("raw_tp/kmalloc")
int kmem_take(__u64 *arguments)
{
	__u64 size_bytes = arguments[3];

	/* A request for more than two pages gets pages of its own, which the page hook counts. */
	if (size_bytes > 2 * PAGE_BYTES)
		return 0;
	return on_kernel_allocation(arguments, KERNEL_HOOK_KMALLOC, arguments[1], size_bytes,
				    arguments[4]);
}

SEC("raw_tp/kmem_cache_alloc")
int kmem_take_object(__u64 *arguments)
{
	const struct kmem_cache *cache = (struct kmem_cache *)arguments[2];

	return on_kernel_allocation(arguments, KERNEL_HOOK_CACHE, arguments[1],
				    BPF_CORE_READ(cache, size),
				    arguments[3] | BPF_CORE_READ(cache, allocflags));
}

SEC("raw_tp/mm_page_alloc")
int kmem_take_pages(__u64 *arguments)
{
	return on_kernel_allocation(arguments, KERNEL_HOOK_PAGES, arguments[0],
				    PAGE_BYTES << (__u32)arguments[1], arguments[2]);
}
