/*
 * Switches the `kernel` layer on and off, and keeps its hooks within their share of the slowdown
 * budget. The hooks stay attached until they have used up their time (credit). They are then
 * detached until enough credit has built up for another brief period of tracing, a *window*.
 */
#pragma once

#include "collect/kernel_memory_by_stack.h"
#include "probe/kernel_memory.h"

enum kernel_layer_state {
	KERNEL_LAYER_RECORDING,
	/* Only frees are recorded, so that temporary blocks do not look like leaks. */
	KERNEL_LAYER_DRAINING,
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
	u64 charged_ns;          /* when the hooks' cost was last read */
	double credit_ns;        /* how much more the hooks may cost */
	double window_ns;        /* what they cost in the last KERNEL_LAYER_DRAINING state */
	double cost_ns, span_ns; /* recent cost and time, with exponential decay */
	u32 block_count;
};

/* Switches the layer on if the user named it. */
void kernel_layer_open(struct kernel_layer *layer, struct members *members);
/* Switches it off. kernel_layer_steer() may switch it on again. */
void kernel_layer_stop(struct kernel_layer *layer);
/* Call it after each sample. `is_wanted` says that kernel memory may be growing. */
void kernel_layer_steer(struct kernel_layer *layer, bool is_wanted);

/* Returns a new array of the live blocks. BPF has already sent an event with each block's stack. */
GArray *kernel_layer_blocks(struct kernel_layer *layer);
void kernel_layer_describe(struct kernel_layer *layer, const GArray *blocks, u64 older_ns,
			   struct snapshot *sample);
