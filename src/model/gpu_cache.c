/* Creates listings of a GPU caching allocator's blocks, and checks them against its counters. */
#include "model/gpu_cache.h"

#include "model/snapshot.h"

/*
 * The job keeps running during a walk and changes some blocks. A walk whose sums are off by more
 * than this fraction of the reserved bytes is invalid.
 */
#define TORN_SHARE 0.05

void cache_listing_open(struct cache_listing *listing)
{
	*listing = (struct cache_listing){.sizes = array_new(u64),
					  .segments = array_new(struct gpu_segment),
					  .blocks = array_new(struct segment_block)};
}

void cache_listing_clear(struct cache_listing *listing)
{
	g_clear_pointer(&listing->sizes, g_array_unref);
	g_clear_pointer(&listing->segments, g_array_unref);
	g_clear_pointer(&listing->blocks, g_array_unref);
	*listing = (struct cache_listing){0};
}

static bool lies_between(s64 bytes, s64 first_bytes, s64 second_bytes, s64 slack_bytes)
{
	return bytes >= MIN(first_bytes, second_bytes) - slack_bytes &&
	       bytes <= MAX(first_bytes, second_bytes) + slack_bytes;
}

bool cache_listing_adds_up(struct cache_listing *listing, const struct cache_counters *before,
			   s64 reserved_bytes)
{
	const struct cache_counters *after = &listing->counters;

	listing->exact = before->stamp == after->stamp;
	s64 slack_bytes = listing->exact ? 0 : (s64)((double)after->reserved_bytes * TORN_SHARE);

	return lies_between(listing->allocated_bytes, before->allocated_bytes,
			    after->allocated_bytes, slack_bytes) &&
	       lies_between(reserved_bytes, before->reserved_bytes, after->reserved_bytes,
			    slack_bytes);
}
