/* The roots from which CPython's objects are reached: its modules and its threads' frames. */
#pragma once

#include "runtime/cpython/heap.h"

struct python_root_frame {
	u64 address;
	u64 pthread; /* the pthread_self() value of the frame's thread */
	u32 depth;   /* 0 for the innermost frame */
};

/* A new array of u64: sys.modules of each interpreter. */
GArray *python_module_tables(const struct python_heap *heap);
/* A new array of u64: the thread states of all interpreters. */
GArray *python_thread_states(const struct python_heap *heap);
/* The total number of modules in all interpreters; 0 if they cannot be read. */
u32 python_module_count(struct python_heap *heap);
/*
 * Returns a new array of struct python_root_frame. Each thread's outermost frame comes first, since
 * its variables live longest. A running thread changes its chain of frames during a read, so each
 * chain is read until `reads` consecutive reads end at the same frame.
 */
GArray *python_root_frames(const struct python_heap *heap, u32 reads);

struct python_place {
	char *function, *file;
	u32 line;
};

/* Finds the function, file and line that a frame is running. False if it is not a valid frame. */
bool python_frame_place(struct python_heap *heap, u64 frame, struct python_place *out);
void python_place_clear(struct python_place *place);
