/*
 * A free-threaded CPython counts most references to a class, a code object or a module's dict in
 * a table of the thread that made them. Each collection moves those counts into the objects.
 */
#pragma once

#include "runtime/cpython/heap.h"

u32 python_add_thread_counts(struct python_heap *heap, const struct python_object *object);

/* An object's whole reference count. The threads' tables are read once for each `heap`. */
static inline u32 python_references(struct python_heap *heap, const struct python_object *object)
{
	return heap->layout->thread_counts ? python_add_thread_counts(heap, object)
					   : object->header_references;
}
