/* The functions of libcuda that we hook, and what BPF is to copy from each call. */
#pragma once

#include "base/base.h"

/* Functions share an operation when their arguments mean the same. */
enum driver_operation {
	DRIVER_ALLOC,
	DRIVER_ALLOC_MANAGED,
	DRIVER_ALLOC_PITCH,
	DRIVER_ALLOC_ASYNC,
	DRIVER_ALLOC_ASYNC_PTSZ, /* "per-thread stream zero": stream 0 is the thread's own */
	DRIVER_ALLOC_FROM_POOL,
	DRIVER_ALLOC_FROM_POOL_PTSZ,
	DRIVER_HOST_ALLOC,
	DRIVER_HOST_REGISTER,
	DRIVER_ARRAY_CREATE,
	DRIVER_ARRAY_3D_CREATE,
	DRIVER_MIPMAP_CREATE,
	DRIVER_FREE,

	DRIVER_PHYSICAL_CREATE,
	DRIVER_PHYSICAL_RETAIN,
	DRIVER_PHYSICAL_RELEASE,
	DRIVER_MAP,
	DRIVER_UNMAP,

	DRIVER_POOL_CREATE,
	DRIVER_POOL_OF_DEVICE,
	DRIVER_POOL_OF_LOCATION,
	DRIVER_POOL_DESTROY,
	DRIVER_CAPTURE_BEGIN,
	DRIVER_CAPTURE_END,

	DRIVER_CONTEXT_CREATE,
	DRIVER_CONTEXT_CREATE_V3,
	DRIVER_CONTEXT_CREATE_V4,
	DRIVER_CONTEXT_DESTROY,
	DRIVER_CONTEXT_SET,
	DRIVER_CONTEXT_PUSH,
	DRIVER_CONTEXT_POP,
	DRIVER_PRIMARY_RETAIN,
	DRIVER_PRIMARY_RELEASE,
	DRIVER_PRIMARY_RESET,
	DRIVER_OPERATION_COUNT,
};

struct driver_hook {
	const char *symbol;
	u8 operation;      /* comes back in struct driver_call */
	u8 argument_count; /* how many arguments must be intact at the probe */
	bool takes_stack;  /* it allocates, or its meaning depends on who calls it */
	bool is_thinned;   /* it is called for each tensor, so not every call can have a stack */
	u8 outputs;        /* bit N: copy outputs[N] */
	u8 structure;      /* 1 + the index of the argument to copy a structure from, or 0 */
	bool switches_context; /* may be called very often, and only identifies the device */
};

extern const struct driver_hook driver_hooks[];
extern const size_t driver_hook_count;
