/*
 * The names that a job's code has. Any other key or attribute is the job's data, which is never
 * shown. A number, or a text that is no identifier, is data even where the code spells it out.
 */
#pragma once

#include "runtime/cpython/heap.h"

/* Adds the code of a module, a dict of globals or a class to the user's own and that of the frames.
 */
void python_code_include(struct python_heap *heap, u64 namespace);
/*
 * Whether `text` is an identifier that this code has as a name or as a constant. The code is read
 * only as far as is needed, and once for each heap. What cannot be read, or lies past a limit,
 * counts as absent.
 */
bool python_code_has_name(struct python_heap *heap, const char *text);
