/*
 * Reads the BFC allocator of TensorFlow and JAX from another process. An instance is found by the
 * probes on it or by a census. Its members move between releases, so each member is found by
 * checking the invariants that it must satisfy.
 */
#pragma once

#include "base/remote_memory.h"
#include "model/gpu_cache.h"

#define BFC_NAME_BYTES 64

struct bfc_allocator {
	u64 address, statistics_address;
};

struct bfc_block {
	u64 address, size_bytes, requested_bytes;
};

/* Reads the allocator's name, such as GPU_0_bfc or gpu_host_bfc. */
bool bfc_read_name(const struct remote *from, u64 address, char name[BFC_NAME_BYTES]);
/* The ordinal of the GPU that the allocator of that name serves; -1 for a host allocator. */
s32 bfc_ordinal_named(const char *name);
/*
 * Finds the allocator's members. Returns false until it has allocated something, and for a build
 * whose layout we do not recognise.
 */
bool bfc_find(const struct remote *from, u64 address, struct bfc_allocator *out);

/* Returns false if the counters are inconsistent, as when they are read during an update. */
bool bfc_read_counters(const struct remote *from, const struct bfc_allocator *allocator,
		       struct cache_counters *out);
/*
 * Adds the allocator's blocks, but no segments, to `out`, which must be open. Returns false if the
 * blocks disagree with the counters.
 */
bool bfc_list_blocks(const struct remote *from, const struct bfc_allocator *allocator,
		     struct cache_listing *out);
/*
 * These two return a new array, which is empty if what they read disagrees with the counters.
 * The first has a struct address_range for each region that the pool took from the driver, by
 * address. The second has a struct bfc_block for each block in use.
 */
GArray *bfc_read_regions(const struct remote *from, const struct bfc_allocator *allocator);
GArray *bfc_read_blocks(const struct remote *from, const struct bfc_allocator *allocator);
