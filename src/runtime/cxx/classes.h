/* The class of a C++ object that has virtual functions, from its run-time type information. */
#pragma once

#include "base/remote_memory.h"

#define CXX_MAX_NAME_BYTES 256

struct cxx_class {
	char name[CXX_MAX_NAME_BYTES];      /* mangled, and truncated to fit */
	char root_name[CXX_MAX_NAME_BYTES]; /* the topmost class, following each first base */
};

/* `table` is an object's first word. Returns false if it does not point to a vtable. */
bool cxx_class_read(const struct remote *from, u64 table, struct cxx_class *out);
/*
 * Whether this is the control block of make_shared(), which contains the object at
 * CXX_SHARED_OBJECT_OFFSET.
 */
bool cxx_class_is_shared_block(const struct cxx_class *class);
#define CXX_SHARED_OBJECT_OFFSET 16
/*
 * Returns the demangled class name, which the caller frees. A make_shared() block is named after
 * the object in it.
 */
char *cxx_class_label(const struct cxx_class *class);
