/* What the CPython unwinder in BPF is told, and what it sends back. */
#pragma once

#include "bpf/types.h"

#define MAX_PYTHON_FRAMES 128

/* How to read one process's interpreter. All zero if it has none that we can read. */
struct python_process {
	__u64 runtime_address; /* of _PyRuntime */
};

/* Kept per thread between unwinds; zero at first. */
struct python_thread_cache {
	__u64 thread_state;
};

struct python_frame {
	__u64 code_address;
};

struct python_stack {
	__u32 depth;
	__u8 truncated;
	__u8 inferred; /* the frames are another thread's */
	__u8 unused[2];
	__u64 hash;                                    /* of all that tells two stacks apart */
	struct python_frame frames[MAX_PYTHON_FRAMES]; /* innermost first */
};
