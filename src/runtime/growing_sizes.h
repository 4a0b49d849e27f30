/*
 * Which sizes of block pile up on a device: those of which a later listing has more than an earlier
 * one. Both must be from the same point of a step, so a comparison counts only if what it finds is
 * about what the floor gained meanwhile. This file does no I/O and reads no clock.
 */
#pragma once

#include "base/hash_table.h"
#include "model/gpu_cache.h"

/* All zeros until a comparison has counted. */
struct pile {
	u64 classes;     /* a bit for each size_class() that gains */
	s64 block_bytes; /* the size that gains most */
	double share;    /* of the whole gain, that is of that size */
};

/* All zeros is an empty one. */
struct growing_sizes {
	struct table counts; /* of each size, in the earlier listing */
	s64 base_bytes;
	double base_s;
	struct pile found;
};

void growing_sizes_clear(struct growing_sizes *growing_sizes);
/* `rise_bytes_per_s` is that of the device's floor. */
void growing_sizes_add(struct growing_sizes *growing_sizes, double now_s,
		       const struct cache_listing *listing, double rise_bytes_per_s);
