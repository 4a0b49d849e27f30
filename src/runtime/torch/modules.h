/* The names of a PyTorch model's modules, as named_modules() gives them. */
#pragma once

#include "runtime/cpython/heap.h"

struct torch_module {
	u64 address;
	/*
	 * The name has * for each index, and a placeholder for a key that is not in the job's code.
	 */
	const char *name;
	u64 block; /* the outermost enclosing module (or itself) with an index in its name; or 0 */
};

/* Whether the type or one of its base classes has that name. */
bool python_type_derives(const struct python_type *type, const char *name);
/*
 * Visits `root`, which is named after its class, and all its submodules. A module's name is valid
 * only during the callback.
 */
void torch_visit_modules(struct python_heap *heap, u64 root,
			 void (*visit)(void *context, const struct torch_module *module),
			 void *context);
/* How many of a module's attributes are searched for one such as `_modules` or `_parameters`. */
#define MAX_MODULE_ATTRIBUTES 256
