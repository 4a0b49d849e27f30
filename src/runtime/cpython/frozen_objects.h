/* Tells whether gc.freeze() has hidden objects from CPython's collector. */
#pragma once

#include "runtime/cpython/heap.h"

/* False also if that cannot be read, as in a free-threaded build, which has no lists of objects. */
bool python_has_frozen_objects(struct python_heap *heap);
