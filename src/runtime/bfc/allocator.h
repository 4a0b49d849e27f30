/*
 * The BFC allocator of TensorFlow and JAX, read from outside. Its hooks or a census find an
 * instance. Its members move between releases, so each is found by what must hold of it.
 */
#pragma once

#include "base/remote_memory.h"
#include "model/gpu_cache.h"

#define BFC_NAME_BYTES 64

struct bfc_allocator {
	u64 address, statistics_address;
};

/* The instance's name, such as GPU_0_bfc or gpu_host_bfc. */
bool bfc_read_name(const struct remote *from, u64 address, char name[BFC_NAME_BYTES]);
/* The ordinal of the GPU that an instance of that name serves; -1 for the host. */
s32 bfc_ordinal_named(const char *name);
/* False until the instance has allocated, and for a build whose layout we do not recognise. */
bool bfc_find(const struct remote *from, u64 address, struct bfc_allocator *out);

/* False if the counters do not agree with each other, as when they are read in mid-change. */
bool bfc_read_counters(const struct remote *from, const struct bfc_allocator *allocator,
		       struct cache_counters *out);
/* Fills a listing that is open, but for its segments. False if the blocks do not add up. */
bool bfc_list_blocks(const struct remote *from, const struct bfc_allocator *allocator,
		     struct cache_listing *out);
