/* Formats a path from a root as a Python expression: `__main__.trainer.history['loss']`. */
#pragma once

#include "runtime/cpython/heap.h"

/* For a field of a C type that has no name in Python. */
#define INTERNAL_STEP ".<internal>"

/*
 * Appends one step from `parent`, which is 0 for a frame. Returns false if the step's name can no
 * longer be read. A key or an attribute that is not a name in the job's code is written as a
 * placeholder: `[<str>]`, `.<attribute>`.
 */
bool python_append_edge(struct python_heap *heap, u64 parent, const struct python_edge *edge,
			GString *name);
bool python_ends_with_placeholder(const char *name);
/*
 * Returns a copy of a path. If `number` is 2 or more, it is added to the path's placeholder, if
 * there is one, to distinguish paths that would look the same: `[<str #2>]`.
 */
char *python_number_name(const char *name, u32 number);
/* Appends the name of the module that a dict of globals belongs to. */
void python_append_module(struct python_heap *heap, u64 globals, GString *name);
/* Appends the name of a code object's function. False if it cannot be read. */
bool python_append_function(struct python_heap *heap, u64 code, GString *name);
