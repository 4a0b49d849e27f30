/* The class of a C++ object that has virtual functions, from its run-time type information. */
#pragma once

#include "base/remote_memory.h"

#define CXX_MAX_NAME_BYTES 256

struct cxx_class {
	char name[CXX_MAX_NAME_BYTES];      /* mangled, and cut to fit */
	char root_name[CXX_MAX_NAME_BYTES]; /* of the first base of its first base, and so on */
};

/* `table` is an object's first word. False if that is no table of virtual functions. */
bool cxx_class_read(const struct remote *from, u64 table, struct cxx_class *out);
/* Whether it is the block of make_shared(), which has its object at CXX_SHARED_OBJECT_OFFSET. */
bool cxx_class_is_shared_block(const struct cxx_class *class);
#define CXX_SHARED_OBJECT_OFFSET 16
/* As its author would write it, to be freed. A block of make_shared() goes by its object. */
char *cxx_class_label(const struct cxx_class *class);
