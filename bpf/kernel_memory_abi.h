/* The records and limits of the `kernel` layer that the BPF programs and user space share. */
#pragma once

#include "bpf/abi.h"

#define MAX_KERNEL_BLOCKS 65536
#define MAX_KERNEL_FRAMES 32

/* User space writes this while the hooks run. */
struct kernel_sampling {
	/* Mixed into stack ids, so that a new value makes BPF send each stack again. */
	__u64 salt;
	__u8 interval_shift; /* a block is kept with a chance of size / 2^shift */
	__u8 frees_only;
	__u8 wants_unowned; /* also record the blocks that belong to no watched process */
	__u8 unused[5];
};

/*
 * A sampled slab object or run of pages. Its key is the address of the object, or of the first
 * `struct page`.
 */
struct kernel_block {
	__u64 kernel_stack_id, user_stack_id;
	__u64 time_ns;
	__u32 size_bytes;
	__u32 pid; /* 0 if it belongs to no watched process */
	__u8 interval_shift, is_pages;
	__u8 unused[6];
};

struct kernel_stack_event {
	struct event event;
	__u64 stack_id, time_ns;
	__u64 addresses[MAX_KERNEL_FRAMES]; /* the innermost first; the unused ones are 0 */
};

/* What the hooks have done on one CPU. */
struct kernel_hook_counts {
	__u64 events;
	__u64 sampling_ns;
};

_Static_assert(sizeof(struct kernel_sampling) == 16, "shared with BPF");
_Static_assert(sizeof(struct kernel_block) == 40, "shared with BPF");
_Static_assert(sizeof(struct kernel_stack_event) == 280, "shared with BPF");
