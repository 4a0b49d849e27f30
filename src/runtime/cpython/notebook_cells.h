/* Support for IPython and Jupyter, whose code comes from numbered cells and not from files. */
#pragma once

#include "runtime/cpython/heap.h"

#define IPYTHON_OUTPUTS "Out"

/* Whether a dict of globals is the one in which cells run. */
bool ipython_is_namespace(struct python_heap *heap, u64 dict);
/* Whether IPython itself defines a global of that name, such as `_`, `_12`, `_oh` or `exit`. */
bool ipython_defines(const char *name);

/* Whether a code object's file name is that of a cell. This reads nothing from the target. */
bool ipython_is_cell(const char *file);
/* "In[12]", to be freed; NULL if the number cannot be found. */
char *ipython_cell_name(struct python_heap *heap, const char *file);
/* A cell's whole text, from Python's own cache of lines; to be freed, or NULL. */
char *ipython_cell_text(struct python_heap *heap, const char *file);
