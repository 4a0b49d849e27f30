/* The functions of libcuda that we hook, and what BPF is to copy from each call. */
#pragma once

#include "base/base.h"

struct driver_hook {
	const char *symbol;
	u8 operation;      /* comes back in struct driver_call */
	u8 argument_count; /* how many must be intact at the probe */
	bool takes_stack;  /* it allocates */
	u8 outputs;        /* bit N: copy outputs[N] */
	u8 structure;      /* 1 + the index of the argument to copy a structure from, or 0 */
};

extern const struct driver_hook driver_hooks[];
extern const size_t driver_hook_count;
