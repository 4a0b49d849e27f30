/* The records of the GPU hooks. BPF copies what a call was given; user space interprets it. */
#pragma once

#include "bpf/types.h"

#define DRIVER_ARGUMENTS 6
#define DRIVER_STRUCT_BYTES 48
#define MAX_DEVICES 16

/* One finished call into libcuda. A call made from within another is not sent. */
struct driver_call {
	__u64 entry_ns, return_ns;
	__u64 arguments[DRIVER_ARGUMENTS];
	/* What the first two arguments point to at the return, if the hook asks for them. */
	__u64 outputs[2];
	/*
	 * The structure that one argument points to at the return, if the hook asks for it. Bytes
	 * that cannot be read are zero.
	 */
	__u8 structure[DRIVER_STRUCT_BYTES];
	__u32 tid;
	__s32 result;
	__u32 operation; /* enum driver_operation */
	__u32 host_pid;  /* in the initial pid namespace */
	/* If not 0, the call was sampled for a stack with a chance of size / 2^interval_shift. */
	__u32 interval_shift;
	__u32 was_passed_over; /* the call was not sampled, so it has no stack */
};

/* PyTorch's own totals for one device ordinal, as of its latest allocation or free. */
struct cache_totals {
	__u64 allocated_bytes, reserved_bytes;
	__u64 time_ns;
};

_Static_assert(sizeof(struct driver_call) == 152, "shared with BPF");
