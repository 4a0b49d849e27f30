/* The structure offsets of each supported CPython. A test checks them all against its headers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "bpf/python_abi.h"

#define CPYTHON_OLDEST_MINOR 9
#define CPYTHON_NEWEST_MINOR 15
#define CPYTHON_FREE_THREADED_MINOR 14
#define CPYTHON_VERSIONS "3.9 to 3.15, and free-threaded 3.14"
/* How many words of _Py_DebugOffsets we use. From 3.13, _PyRuntime starts with that structure. */
#define CPYTHON_DEBUG_WORDS 96

/* Byte offsets, each named STRUCTURE_FIELD. A field that a version lacks is zero. */
struct cpython_layout {
	struct python_layout stack;
	__u16 compact_text; /* where the text of a non-ASCII string starts */
	__u16 interpreter_modules;
	__u16 frame_globals;
	__u16 code_argument_count, code_stack_size, code_constants, code_names, code_variable_names;
	__u16 code_cell_names, code_free_names; /* until 3.10; later in code_variable_names */
	__u16 function_code, function_defaults, function_keyword_defaults, function_closure;
	__u16 generator_frame; /* a pointer until 3.10; later the frame is embedded here */
	__u16 generator_state;
	__u16 generator_finished; /* not an offset: the lowest state that has no frame */
	__u16 tuple_items;
	__u16 type_shared_keys;
	__u16 values_items;
	__u16 type_id, code_id; /* see thread_counts.h */
	/* The remaining fields are not offsets from the start of a structure. */
	__u16 thread_bytes; /* the size of a thread state's public part, which patch releases change
			     */
	__u16 thread_counts;     /* the offset of its table of counts from the end of that part */
	__u16 managed_dict_lead; /* how many bytes before an object its managed dict's pointer is */
	__u16 collector_lead;    /* the size in bytes of the collector's header before an object */
	__u16 string_kind_bit;   /* the first bit of `kind` in a str's state */
	__u16 has_mimalloc;      /* objects are always in mimalloc's pages, and never in pools */
};

/* False if we cannot read that version. `debug_offsets` is needed from 3.13. */
bool cpython_layout_of(unsigned minor, const __u64 debug_offsets[CPYTHON_DEBUG_WORDS],
		       struct cpython_layout *out);
bool cpython_layout_is_free_threaded(const __u64 debug_offsets[CPYTHON_DEBUG_WORDS]);

/* Converts the fixed offset of an object's field to its offset in this build. */
static inline __u32 cpython_offset(const struct cpython_layout *layout, __u32 fixed_offset)
{
	return fixed_offset + layout->stack.object_extra;
}

/*
 * Sets the layout in `out`, and how many bytes BPF reads of a thread, a frame and a code object.
 * Returns false if one of those sizes is too large for BPF.
 */
bool cpython_layout_describe(const struct cpython_layout *layout, struct python_process *out);
