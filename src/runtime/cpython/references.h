/*
 * An object as the allocator and the collector see it: each reference that it counts, exactly once,
 * and each block that is its own. heap.h shows it as a programmer does.
 */
#pragma once

#include "runtime/cpython/heap.h"

enum reference_kind {
	REFERENCE_COUNTED,
	REFERENCE_INCIDENTAL, /* counted too, but not what the object is for: its class, a key */
	REFERENCE_WORD,       /* a field that only its C code knows, which may be anything */
};

struct reference_visitor {
	void (*refers)(void *context, u64 address, enum reference_kind kind);
	/* Memory that holds no references that have not been visited. Its size may be too low. */
	void (*owns)(void *context, u64 address, u64 size_bytes);
	void *context;
	/* The items of a container go to this, at that stride. */
	void (*has_item)(void *context, u64 address, enum reference_kind kind);
	struct python_stride stride;
};

/* The variables of a frame that it has are left to python_visit_frame_references(). */
void python_visit_references(struct python_heap *heap, const struct python_object *object,
			     const struct reference_visitor *visitor);
/* The frame of a generator or of a frame object; 0 for anything else, or if it has none. */
u64 python_frame_within(struct python_heap *heap, const struct python_object *object);
void python_visit_frame_references(struct python_heap *heap, u64 frame,
				   const struct reference_visitor *visitor);

/* How far into its block an object of this type starts. */
u32 python_lead_bytes(const struct python_heap *heap, const struct python_type *type);
#define PYTHON_MAX_LEAD_BYTES 32
/* From its address to its end. */
u64 python_object_bytes(const struct python_heap *heap, const struct python_object *object);
/* The object that fills a block, if one does. */
bool python_object_in_block(struct python_heap *heap, struct address_range block,
			    struct python_object *out);
