/*
 * The BPF programs of the `kernel` layer. They are loaded apart from the others, and only when they
 * are needed, since their maps are large and their hooks slow every process of the machine.
 */
#pragma once

#include "bpf/kernel_memory_abi.h"
#include "probe/bpf_object.h"

struct kernel_memory;

/* Loads the programs, but attaches none. On failure, `problem` says why. Close it before `kernel`.
 */
int kernel_memory_open(struct kernel *kernel, struct kernel_memory **out, const char **problem);
void kernel_memory_close(struct kernel_memory *memory);

/* The returned memory is shared with BPF. */
struct kernel_sampling *kernel_memory_sampling(struct kernel_memory *memory);
int kernel_memory_attach(struct kernel_memory *memory);
/* Also forgets all blocks, since their frees will not be seen. */
void kernel_memory_detach(struct kernel_memory *memory);

/* Returns a new array of struct kernel_block, without their addresses. */
GArray *kernel_memory_blocks(const struct kernel_memory *memory);

struct kernel_memory_cost {
	u64 hooks_ns;    /* the cost of running the hooks at all */
	u64 sampling_ns; /* the cost of recording the sampled blocks */
};

/* Returns what the hooks have cost since the last call, on the CPU where they cost the most. */
struct kernel_memory_cost kernel_memory_take_cost(struct kernel_memory *memory);
