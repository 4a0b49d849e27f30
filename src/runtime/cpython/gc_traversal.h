/*
 * Shows an object as the allocator and the garbage collector see it: each counted reference exactly
 * once, and each block that the object owns. heap.h gives the programmer's view instead.
 */
#pragma once

#include "runtime/cpython/heap.h"

enum reference_kind {
	REFERENCE_COUNTED,
	REFERENCE_INCIDENTAL, /* counted, but not the object's content: its class, a key */
	REFERENCE_WORD,       /* a field of a C type, which may or may not be a pointer */
};

struct reference_visitor {
	void (*refers)(void *context, u64 address, enum reference_kind kind);
	/*
	 * Reports a block that the object owns, and that needs no search for references. The size
	 * may be an underestimate.
	 */
	void (*owns)(void *context, u64 address, u64 size_bytes);
	void *context;
	/* Receives a container's items, or the sample of them that `stride` selects. */
	void (*has_item)(void *context, u64 address, enum reference_kind kind);
	struct python_stride stride;
};

/*
 * Visits an object's references, except for the variables of its frame, which
 * python_visit_frame_references() visits.
 */
void python_visit_references(struct python_heap *heap, const struct python_object *object,
			     const struct reference_visitor *visitor);
/* The frame of a generator or of a frame object; 0 for anything else, or if it has none. */
u64 python_frame_within(struct python_heap *heap, const struct python_object *object);
void python_visit_frame_references(struct python_heap *heap, u64 frame,
				   const struct reference_visitor *visitor);

/* The offset in bytes from the start of a block to an object of this type within it. */
u32 python_lead_bytes(const struct python_heap *heap, const struct python_type *type);
#define PYTHON_MAX_LEAD_BYTES 32
/* The size in bytes from the object's address to its end. */
u64 python_object_bytes(const struct python_heap *heap, const struct python_object *object);
/* Finds the Python object that occupies a heap block. Returns false if there is none. */
bool python_object_in_block(struct python_heap *heap, struct address_range block,
			    struct python_object *out);
