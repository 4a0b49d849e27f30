/* Finding things by name in a CPython, and telling the user's code from a library's. */
#pragma once

#include "runtime/cpython/heap.h"

/* Reads a Python int. Returns false for another object, or an int of more than 60 bits. */
bool python_read_integer(const struct python_heap *heap, const struct python_object *object,
			 s64 *out);
/*
 * Looks up `name` among the first `most` entries of a dict, a module or another object. Returns the
 * address of its value, or 0.
 */
u64 python_find_global(struct python_heap *heap, u64 namespace, const char *name, u32 most);
/* The module of that name in sys.modules, or 0. */
u64 python_find_module(struct python_heap *heap, const char *name);
/* A module's own names, such as `__name__` and `__file__`, are among this many first entries. */
#define PYTHON_FIRST_GLOBALS 32

/* Whether a code object, or a module or its dict, is the user's own rather than a library's. */
bool python_is_user_code(const struct python_heap *heap, u64 code);
bool python_is_user_module(struct python_heap *heap, u64 namespace);
/* Whether an object's class is defined in one of the user's modules. */
bool python_is_user_instance(struct python_heap *heap, u64 object);

/* These two tell classes apart quickly. `user_modules` is a set of pointers, which the first fills.
 */
void python_add_user_module(struct python_heap *heap, GHashTable *user_modules, u64 namespace);
bool python_is_library_class(struct python_heap *heap, GHashTable *user_modules,
			     const struct python_object *object);
