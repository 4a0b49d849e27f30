/*
 * Finds which block sizes accumulate on a GPU, by comparing two lists of its allocator's blocks.
 * Both lists must be from the same point of a step. So a comparison counts only if the growth that
 * it finds is close to the growth of the memory kept between steps. This file does no I/O and reads
 * no clock.
 */
#pragma once

#include "base/hash_table.h"
#include "model/gpu_cache.h"

/* The sizes that are growing. All zeros until a comparison has been accepted. */
struct pile {
	u64 classes;     /* a bit for each size_class() that grows */
	s64 block_bytes; /* the block size that grows most */
	double share;    /* the fraction of all growth that is in that size */
};

/* A zeroed struct is a valid empty one. */
struct growing_sizes {
	struct table counts; /* how many blocks of each size the earlier list had */
	s64 base_bytes;
	double base_s;
	struct pile found;
};

void growing_sizes_clear(struct growing_sizes *growing_sizes);
/* `rise_bytes_per_s` is the growth rate of the memory that the GPU keeps between steps. */
void growing_sizes_add(struct growing_sizes *growing_sizes, double now_s,
		       const struct cache_listing *listing, double rise_bytes_per_s);
