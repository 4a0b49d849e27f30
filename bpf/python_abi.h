/* The input and output structures of the CPython unwinder in BPF. */
#pragma once

#include "bpf/types.h"

#define MAX_PYTHON_FRAMES 128
/* The unwinder reads the start of a thread state, frame or code object in one piece of this size.
 */
#define PYTHON_PIECE_WORDS 32
#define PYTHON_TEXT_WORDS 8

/* Byte offsets, each named STRUCTURE_FIELD. A field that a version lacks is zero. */
struct python_layout {
	__u16 minor; /* the minor version, such as 11 for 3.11 */
	__u16 runtime_interpreters;
	__u16 runtime_gil; /* until 3.11 */
	__u16 interpreter_next, interpreter_threads;
	__u16 interpreter_gil; /* a pointer, from 3.12 */
	__u16 gil_holder;
	__u16 thread_next, thread_interpreter, thread_pthread, thread_serial;
	__u16 thread_frame;          /* in 3.11 and 3.12 it points to a _PyCFrame */
	__u16 thread_gilstate_count; /* until 3.11 */
	__u16 cframe_frame;
	__u16 frame_previous, frame_code;
	__u16 frame_position; /* an index until 3.10, then a pointer */
	__u16 frame_entry;    /* `is_entry` in 3.11, then `owner` */
	__u16 code_name, code_file, code_lines, code_first_line;
	__u16 code_version;  /* from 3.12 */
	__u16 code_bytecode; /* from 3.11 */
	__u16 ascii_text;
	/* The rest is for a free-threaded build, in which a thread may run a copy of the bytecode.
	 */
	__u16 object_extra; /* not an offset: the extra bytes in the header of every object */
	__u16 frame_copy_index, code_copies;
	__u16 frame_variables;
};

/* How to read one process's interpreter. All zero if it has none that we can read. */
struct python_process {
	__u64 runtime_address;   /* of _PyRuntime */
	__u64 code_type_address; /* of PyCode_Type */
	struct python_layout layout;
	/* How many bytes of each structure cover the fields that we read. */
	__u16 thread_bytes, frame_bytes, code_bytes;
};

/* Kept per thread between unwinds; zero at first. */
struct python_thread_cache {
	__u64 thread_state; /* this thread's own, or zero */
	__u64 interpreter;  /* the interpreter that `thread_state` belongs to */
	__u64 main_state;
	__u64 backward_state; /* the thread state last seen waiting for a backward pass */
	__u64 runs_backward;  /* set by the caller: this is one of PyTorch's autograd threads */
	/*
	 * A hash of the thread list's head at the last search; while it is unchanged, a search
	 * would find nothing new.
	 */
	__u64 searched_epoch;
	__u64 module_searches, inner_module, outer_module; /* see current_torch_module.h */

	/*
	 * The remaining fields last for one unwind. In a map, the verifier need not track their
	 * values.
	 */
	__u64 cursor, cursor_interpreter;
	__u64 file_address, file_hash, copy_index;
	__u32 found_running, unsettled;
	__u64 piece[PYTHON_PIECE_WORDS];
	__u64 text[PYTHON_TEXT_WORDS];
};

struct python_frame {
	__u64 code_address;
	/*
	 * Not zero in the outermost frame of each call of the eval loop. From 3.12 it is an address
	 * within that call's native frame.
	 */
	__u64 entry;
	__u32 code_identity;  /* tells apart the code objects that have had this address */
	__s32 position_bytes; /* into the bytecode; negative before the first instruction */
};

struct python_stack {
	__u32 depth;
	__u8 truncated;
	__u8 inferred; /* the frames are another thread's */
	__u8 unused[2];
	/* A hash of every field that distinguishes stacks. */
	__u64 hash;
	struct python_frame frames[MAX_PYTHON_FRAMES]; /* innermost first */
};

_Static_assert(sizeof(struct python_process) == 80, "crosses the kernel boundary");
_Static_assert(sizeof(struct python_thread_cache) == 440, "crosses the kernel boundary");
_Static_assert(sizeof(struct python_frame) == 24, "crosses the kernel boundary");
_Static_assert(sizeof(struct python_stack) == 16 + 24 * MAX_PYTHON_FRAMES,
	       "crosses the kernel boundary");
