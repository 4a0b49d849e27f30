/* Reads the arrays, allocations and memory pools of CuPy 12 to 14 from another process. */
#pragma once

#include "runtime/cpython/heap.h"
#include "runtime/shape.h"

/* An array refers to a pointer, which refers to an allocation. Views share that allocation. */
enum cupy_part {
	CUPY_NONE,
	CUPY_ARRAY,
	CUPY_POINTER,
	CUPY_POOLED,       /* an allocation from a pool */
	CUPY_DRIVER_BLOCK, /* an allocation from the driver, which a pool may have divided */
	CUPY_MEMORY_POOL,  /* it has a pool for each GPU */
};

struct cupy_allocation {
	u64 address, size_bytes;
	u32 ordinal;
};

struct cupy_pool {
	u32 ordinal;
	u64 used_bytes, total_bytes; /* as its methods of these names would answer */
};

enum cupy_part cupy_part_of(const struct python_type *type);

static inline bool cupy_keeps_allocation(enum cupy_part part)
{
	return part == CUPY_ARRAY || part == CUPY_POINTER || part == CUPY_POOLED;
}

/*
 * Reads the GPU memory that `object` keeps directly, if any. A block from the driver counts for the
 * pointers to it, since one that has no pointer belongs to a pool.
 */
bool cupy_read_allocation(struct python_heap *heap, const struct python_object *object,
			  struct cupy_allocation *out);
bool cupy_read_shape(struct python_heap *heap, u64 array, struct array_shape *out);

/*
 * Returns a new array of struct cupy_pool. It leaves out a pool that does not take its memory
 * straight from the driver, since that memory may be the host's or another allocator's.
 */
GArray *cupy_read_pools(struct python_heap *heap, u64 memory_pool);
/* The address of cupy.get_default_memory_pool(), or 0. */
u64 cupy_default_memory_pool(struct python_heap *heap);
