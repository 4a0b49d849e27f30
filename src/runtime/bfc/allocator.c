/* Reads a BFC allocator's name, statistics and chunks. A chunk is BFC's term for a block. */
#include "runtime/bfc/allocator.h"

#include "runtime/cxx/objects.h"

#define ALLOCATOR_BYTES (8 * KIB)
#define BLOCK_ALIGNMENT 256
/* The vectors of regions and of chunks start within this many bytes before the statistics. */
#define CHUNKS_SEARCH_BYTES 128
#define MIN_CHUNK_WORDS 7
#define MAX_CHUNK_WORDS 32
#define MAX_REGIONS 4096

struct optional_bytes {
	u64 bytes;
	u8 is_set;
};

/*
 * The start of tsl::AllocatorStats. The pool's sizes follow, at an offset that varies by release.
 */
struct bfc_statistics {
	u64 allocations, allocated_bytes, peak_bytes, largest_bytes;
	struct optional_bytes limit;
	u64 others[12];
};

/* The start of a chunk record. An unused record has stale fields, but is never marked allocated. */
struct bfc_chunk {
	u64 size_bytes, requested_bytes;
	s64 allocation; /* a serial number, or -1 if the chunk is free */
	u64 address;
};

struct bfc_region {
	u64 start, size_bytes, end;
	u64 handles[3];
};

bool bfc_read_name(const struct remote *from, u64 address, char name[BFC_NAME_BYTES])
{
	g_auto(CxxObject) object = cxx_object_read(from, address, ALLOCATOR_BYTES);

	/* The name is the first string in the object. */
	for (u32 at = 0; at < object.count; at++)
		if (cxx_string_at(from, &object, at, name, BFC_NAME_BYTES))
			return true;
	return false;
}

s32 bfc_ordinal_named(const char *name)
{
	g_autoptr(GRegex) pattern = g_regex_new("^GPU_(?:.*_)?([0-9]{1,2})_bfc$", 0, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;
	g_autofree char *ordinal =
		g_regex_match(pattern, name, 0, &match) ? g_match_info_fetch(match, 1) : NULL;

	return ordinal ? (s32)g_ascii_strtoll(ordinal, NULL, 10) : -1;
}

/* The pool's size and its peak are two optional numbers, side by side, that are both set. */
static u64 pool_bytes(const struct bfc_statistics *statistics)
{
	for (size_t i = 0; i + 4 <= G_N_ELEMENTS(statistics->others); i++) {
		const u64 *pool = &statistics->others[i];

		if ((u8)pool[1] == 1 && (u8)pool[3] == 1 &&
		    pool[0] >= statistics->allocated_bytes && pool[0] <= pool[2] &&
		    pool[2] >= statistics->peak_bytes && pool[2] <= MAX_CACHE_BYTES)
			return pool[0];
	}
	return 0;
}

static bool are_consistent(const struct bfc_statistics *statistics)
{
	return statistics->limit.is_set == 1 && statistics->allocations &&
	       statistics->largest_bytes && statistics->largest_bytes <= statistics->peak_bytes &&
	       statistics->allocated_bytes <= statistics->peak_bytes &&
	       statistics->peak_bytes <= statistics->limit.bytes &&
	       (statistics->allocated_bytes | statistics->peak_bytes) % BLOCK_ALIGNMENT == 0 &&
	       pool_bytes(statistics);
}

bool bfc_find(const struct remote *from, u64 address, struct bfc_allocator *out)
{
	g_auto(CxxObject) object = cxx_object_read(from, address, ALLOCATOR_BYTES);
	struct bfc_statistics statistics;

	for (u32 at = 0; at + sizeof(statistics) / WORD_BYTES <= object.count; at++) {
		memcpy(&statistics, &object.words[at], sizeof(statistics));
		if (are_consistent(&statistics)) {
			*out = (struct bfc_allocator){address, address + at * WORD_BYTES};
			return true;
		}
	}
	return false;
}

bool bfc_read_counters(const struct remote *from, const struct bfc_allocator *allocator,
		       struct cache_counters *out)
{
	struct bfc_statistics statistics;

	if (!remote_read(from, allocator->statistics_address, &statistics, sizeof(statistics)) ||
	    !are_consistent(&statistics))
		return false;
	*out = (struct cache_counters){
		.allocated_bytes = (s64)statistics.allocated_bytes,
		.reserved_bytes = (s64)pool_bytes(&statistics),
		.peak_bytes = (s64)statistics.peak_bytes,
		.allocations = statistics.allocations,
	};
	out->stamp = hash_mix(hash_mix(hash_mix(0, out->allocations), statistics.allocated_bytes),
			      (u64)out->reserved_bytes);
	return true;
}

/* Parses the vector as records of `chunk_words` words. Returns false if any record is invalid. */
static bool sum_chunks(const struct cxx_object *chunks, u32 chunk_words, struct cache_listing *out,
		       GArray *blocks)
{
	out->allocated_bytes = 0;
	g_array_set_size(out->sizes, 0);
	if (blocks)
		g_array_set_size(blocks, 0);
	for (u32 at = 0; at + chunk_words <= chunks->count; at += chunk_words) {
		struct bfc_chunk chunk;

		memcpy(&chunk, &chunks->words[at], sizeof(chunk));
		if (chunk.size_bytes % BLOCK_ALIGNMENT || chunk.allocation < -1 ||
		    chunk.size_bytes > (u64)(MAX_CACHE_BYTES - out->allocated_bytes))
			return false;
		if (chunk.allocation == -1)
			continue;
		out->allocated_bytes += (s64)chunk.size_bytes;
		chunk.requested_bytes = MIN(chunk.requested_bytes, chunk.size_bytes);
		g_array_append_val(out->sizes, chunk.requested_bytes);
		if (blocks)
			g_array_append_val(blocks,
					   ((struct bfc_block){chunk.address, chunk.size_bytes,
							       chunk.requested_bytes}));
	}
	return true;
}

static struct cxx_object read_members(const struct remote *from,
				      const struct bfc_allocator *allocator)
{
	return cxx_object_read(from, allocator->statistics_address - CHUNKS_SEARCH_BYTES,
			       CHUNKS_SEARCH_BYTES);
}

/* `blocks` may be NULL. */
static bool list_chunks(const struct remote *from, const struct bfc_allocator *allocator,
			struct cache_listing *out, GArray *blocks)
{
	struct cache_counters before;

	if (!bfc_read_counters(from, allocator, &before))
		return false;
	g_auto(CxxObject) members = read_members(from, allocator);

	for (u32 at = members.count; at-- > 0;) {
		u64 size_bytes = cxx_vector_bytes_at(&members, at);

		if (!size_bytes || size_bytes > MAX_CACHE_BLOCKS * MIN_CHUNK_WORDS * WORD_BYTES)
			continue;
		g_auto(CxxObject) chunks = cxx_object_read(from, members.words[at], size_bytes);

		if (!bfc_read_counters(from, allocator, &out->counters))
			return false;
		for (u32 words = MIN_CHUNK_WORDS; words <= MAX_CHUNK_WORDS; words++)
			if (chunks.count % words == 0 && sum_chunks(&chunks, words, out, blocks) &&
			    cache_listing_adds_up(out, &before, out->counters.reserved_bytes))
				return true;
	}
	return false;
}

bool bfc_list_blocks(const struct remote *from, const struct bfc_allocator *allocator,
		     struct cache_listing *out)
{
	return list_chunks(from, allocator, out, NULL);
}

GArray *bfc_read_blocks(const struct remote *from, const struct bfc_allocator *allocator)
{
	GArray *blocks = array_new(struct bfc_block);
	struct cache_listing listing;

	cache_listing_open(&listing);
	if (!list_chunks(from, allocator, &listing, blocks))
		g_array_set_size(blocks, 0);
	cache_listing_clear(&listing);
	return blocks;
}

/* Parses the vector as regions. Returns their total size, or 0 if any record is invalid. */
static u64 sum_regions(const struct cxx_object *records, GArray *out)
{
	struct bfc_region region;
	const u32 region_words = sizeof(region) / WORD_BYTES;
	u64 total_bytes = 0, last_end = 0;

	g_array_set_size(out, 0);
	for (u32 at = 0; at + region_words <= records->count; at += region_words) {
		memcpy(&region, &records->words[at], sizeof(region));
		if (region.start < last_end || region.end <= region.start ||
		    region.end - region.start != region.size_bytes)
			return 0;
		g_array_append_val(out, ((struct address_range){region.start, region.end}));
		total_bytes += region.size_bytes;
		last_end = region.end;
	}
	return total_bytes;
}

GArray *bfc_read_regions(const struct remote *from, const struct bfc_allocator *allocator)
{
	GArray *regions = array_new(struct address_range);
	g_auto(CxxObject) members = read_members(from, allocator);
	struct cache_counters counters;

	for (u32 at = 0; at < members.count; at++) {
		u64 size_bytes = cxx_vector_bytes_at(&members, at);

		if (!size_bytes || size_bytes > MAX_REGIONS * sizeof(struct bfc_region))
			continue;
		g_auto(CxxObject) records = cxx_object_read(from, members.words[at], size_bytes);

		if (bfc_read_counters(from, allocator, &counters) &&
		    sum_regions(&records, regions) == (u64)counters.reserved_bytes)
			return regions;
	}
	return g_array_set_size(regions, 0);
}
