/*
 * Tells whether a name appears in a job's code. Any other dict key or attribute name is the job's
 * data, which is never shown. A number, or a string that is not an identifier, counts as data even
 * if the code contains it.
 */
#pragma once

#include "runtime/cpython/heap.h"

/*
 * Adds the code of a module, a dict of globals or a class to the code that is searched. The user's
 * modules and the running frames are always searched.
 */
void python_code_include(struct python_heap *heap, u64 namespace);
/*
 * Whether `text` is an identifier that the searched code uses as a name or a constant. The code is
 * read only as far as needed, and only once. Code that cannot be read, or that exceeds a limit,
 * counts as not containing the name.
 */
bool python_code_has_name(struct python_heap *heap, const char *text);
