/*
 * Switches the `kernel` layer on and off, and keeps its hooks within their share of the budget.
 * The hooks stay attached while they have credit. When it runs out, the time since they were
 * attached becomes a *window*, and they rest until they can afford another.
 */
#pragma once

#include "collect/kernel_memory_by_stack.h"
#include "probe/kernel_memory.h"

enum kernel_layer_state {
	KERNEL_LAYER_RECORDING,
	KERNEL_LAYER_DRAINING, /* only frees are recorded, so that temporary blocks do not survive
				*/
	KERNEL_LAYER_RESTING,
};

struct kernel_layer {
	struct members *members;
	struct kernel_memory *memory; /* NULL while the layer is off */
	struct kernel_rows *rows;
	const char *problem; /* why it could not be switched on; or NULL */
	enum kernel_layer_state state;
	u64 wanted_ns;           /* when the diagnosis last asked for the layer */
	u64 began_ns, ended_ns;  /* when recording last began and ended */
	u64 charged_ns;          /* when costs were last taken */
	double credit_ns;        /* how much more the hooks may cost */
	double window_ns;        /* what they cost in the last half of a window */
	double cost_ns, span_ns; /* recent cost and time, with exponential decay */
	u32 block_count;
};

/* Switches the layer on if the user named it. */
void kernel_layer_open(struct kernel_layer *layer, struct members *members);
/* Switches it off. kernel_layer_steer() may switch it on again. */
void kernel_layer_stop(struct kernel_layer *layer);
/* Call it after each sample. `is_wanted` says that kernel memory may be growing. */
void kernel_layer_steer(struct kernel_layer *layer, bool is_wanted);

/* Returns a new array of the live blocks. Their stacks are among the events sent until now. */
GArray *kernel_layer_blocks(struct kernel_layer *layer);
void kernel_layer_describe(struct kernel_layer *layer, const GArray *blocks, u64 older_ns,
			   struct snapshot *sample);
