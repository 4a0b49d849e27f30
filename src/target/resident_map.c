/* Stores the resident map: one byte per page, or one per 512 pages that are all alike. */
#include "target/resident_map.h"

#define CHUNK_PAGES 512
#define SPAN_BYTES (CHUNK_PAGES * PAGE_BYTES)
/*
 * The number of processes that share a page is read once per this many pages. Each read is a system
 * call, and adjacent pages are nearly always shared by the same processes.
 */
#define PAGES_PER_COUNT 16

struct resident_chunk {
	u64 key;
	u8 *sharers; /* by page: how many processes map it, or 0; NULL if all equal `common` */
	u8 common;
};

struct resident_map resident_map_open(void)
{
	return (struct resident_map){.chunks = TABLE_OF(struct resident_chunk)};
}

void resident_map_close(struct resident_map *map)
{
	table_for_each(struct resident_chunk, chunk, &map->chunks)
		g_free(chunk->sharers);
	table_clear(&map->chunks);
}

static u64 key_of(u64 address)
{
	return address / SPAN_BYTES + 1;
}

static u32 sharers_in(const struct resident_chunk *chunk, u64 address)
{
	return chunk->sharers ? chunk->sharers[address / PAGE_BYTES % CHUNK_PAGES] : chunk->common;
}

static u64 next_boundary(u64 address, u64 unit_bytes, u64 end)
{
	return MIN((address | (unit_bytes - 1)) + 1, end);
}

void resident_map_add(struct resident_map *map, u64 address, u32 sharers)
{
	struct resident_chunk *chunk = table_put(&map->chunks, key_of(address), NULL);
	u32 page = address / PAGE_BYTES % CHUNK_PAGES;

	if (chunk->common || (chunk->sharers && chunk->sharers[page]))
		return;
	chunk->sharers = chunk->sharers ?: g_malloc0(CHUNK_PAGES);
	chunk->sharers[page] = CLAMP(sharers, 1, UINT8_MAX);
	map->total_bytes += (s64)PAGE_BYTES / chunk->sharers[page];
	if (page == CHUNK_PAGES - 1 &&
	    !memcmp(chunk->sharers, chunk->sharers + 1, CHUNK_PAGES - 1)) {
		chunk->common = chunk->sharers[0];
		g_clear_pointer(&chunk->sharers, g_free);
	}
}

struct map_reading {
	struct resident_map *map;
	int pagemap_fd;
	const struct page_frames *frames;
	bool is_shared_memory;
};

static void read_range(u64 start, u64 end, void *context)
{
	const struct map_reading *reading = context;
	u64 entries[CHUNK_PAGES];

	for (u64 at = start, next; at < end; at = next) {
		next = next_boundary(at, SPAN_BYTES, end);
		u32 pages = (next - at) / PAGE_BYTES, sharers = 0;

		if (!pagemap_read(reading->pagemap_fd, at, entries, pages))
			return;
		for (u32 i = 0; i < pages; i++) {
			if (!frames_is_memory(reading->frames, entries[i]) ||
			    (entries[i] & PAGEMAP_NOT_ANONYMOUS && !reading->is_shared_memory))
				continue;
			if (sharers <= 1 || entries[i] & PAGEMAP_EXCLUSIVE ||
			    i % PAGES_PER_COUNT == 0)
				sharers = frames_sharers(reading->frames, entries[i]);
			resident_map_add(reading->map, at + (u64)i * PAGE_BYTES, sharers);
		}
	}
}

void resident_map_read(struct resident_map *map, int pagemap_fd, const struct page_frames *frames,
		       struct address_range range, bool is_shared_memory)
{
	struct map_reading reading = {map, pagemap_fd, frames, is_shared_memory};

	pagemap_each_populated(pagemap_fd, range.start, range.end, read_range, &reading);
}

bool resident_map_has(const struct resident_map *map, u64 address)
{
	const struct resident_chunk *chunk = table_find(&map->chunks, key_of(address));

	return chunk && sharers_in(chunk, address);
}

s64 resident_map_bytes(const struct resident_map *map, u64 start, u64 end)
{
	s64 bytes = 0;

	for (u64 at = start, chunk_end; at < end; at = chunk_end) {
		const struct resident_chunk *chunk = table_find(&map->chunks, key_of(at));

		chunk_end = next_boundary(at, SPAN_BYTES, end);
		for (u64 next; chunk && at < chunk_end; at = next) {
			u32 sharers = sharers_in(chunk, at);

			next = chunk->common == 1 ? chunk_end
						  : next_boundary(at, PAGE_BYTES, chunk_end);
			bytes += sharers ? (s64)(next - at) / sharers : 0;
		}
	}
	return bytes;
}

u64 resident_map_next(const struct resident_map *map, u64 start, u64 end)
{
	while (start < end) {
		const struct resident_chunk *chunk = table_find(&map->chunks, key_of(start));

		if (chunk && sharers_in(chunk, start))
			return start;
		start = next_boundary(start, chunk ? PAGE_BYTES : SPAN_BYTES, end);
	}
	return end;
}
