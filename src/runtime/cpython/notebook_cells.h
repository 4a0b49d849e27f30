/* IPython and Jupyter. Their code comes from *cells*, which have a number and no file. */
#pragma once

#include "runtime/cpython/heap.h"

#define IPYTHON_OUTPUTS "Out"

/* Whether a dict of globals is the one in which cells run. */
bool ipython_is_namespace(struct python_heap *heap, u64 dict);
/* Whether IPython itself puts a variable of that name there: `_`, `_12`, `_oh`, `exit`. */
bool ipython_defines(const char *name);

/* Whether a code object's file name is that of a cell. It needs no reading. */
bool ipython_is_cell(const char *file);
/* "In[12]", to be freed; NULL if the number cannot be found. */
char *ipython_cell_name(struct python_heap *heap, const char *file);
/* A cell's whole text, from Python's own cache of lines; to be freed, or NULL. */
char *ipython_cell_text(struct python_heap *heap, const char *file);
