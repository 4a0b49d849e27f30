/*
 * The state of a framework's GPU caching allocator, in a form that is the same for all frameworks.
 *
 * Such an allocator takes large *segments* from the driver, which are then *reserved*. It cuts them
 * into *blocks*, and those that hold a tensor are *allocated*. The rest is its cache.
 */
#pragma once

#include "base/base.h"

/* No address space holds more, so a larger size is garbage. */
#define MAX_CACHE_BYTES (1LL << 47)
/* For an allocator with more blocks than this, only the counters are read. */
#define MAX_CACHE_BLOCKS (1U << 18)

struct cache_counters {
	s64 allocated_bytes, reserved_bytes;
	s64 peak_bytes;  /* the maximum allocated, since the program last reset this counter */
	u64 allocations; /* how many blocks have been handed out */
	/* The total size of those blocks; 0 if the allocator does not count it. */
	u64 handed_out_bytes;
	u64 stamp;    /* changes whenever anything is allocated, freed or released */
	s64 failures; /* how many requests it could not meet; may be UNKNOWN */
};

/* What one walk over an allocator's blocks found. */
struct cache_listing {
	struct cache_counters counters; /* at the end of the walk */
	/*
	 * The allocator did not change during the walk, and its blocks sum exactly to its counters.
	 * Otherwise the sums are approximate, which is enough to compare sizes but not to list
	 * segments.
	 */
	bool exact;
	s64 allocated_bytes;
	s64 releasable_bytes;   /* what the framework could give back to the driver */
	s64 private_idle_bytes; /* free, but kept for a CUDA graph or another private pool */
	bool has_expandable_segments;
	GArray *sizes;    /* u64, of each tensor's block, as the allocator's hook would report it */
	GArray *segments; /* struct gpu_segment by address, without pid and device; may be empty */
	GArray *blocks;   /* struct segment_block, of those segments */
	s64 stream_count, side_stream_bytes; /* as in a gpu_account */
};

void cache_listing_open(struct cache_listing *listing);
void cache_listing_clear(struct cache_listing *listing);

/*
 * Checks the sums of a walk against the counters from before and after it, and sets `exact`.
 * Returns false if they do not match even approximately; the caller must then discard the walk.
 */
bool cache_listing_adds_up(struct cache_listing *listing, const struct cache_counters *before,
			   s64 reserved_bytes);
