/*
 * A map of the pages that count as a process's memory in the report: anonymous, shared or swapped
 * pages, each divided among the processes that map it. It is read from pagemap in pieces, so that
 * the target never waits long for its mmap lock.
 */
#pragma once

#include "base/hash_table.h"
#include "target/pagemap.h"

struct resident_map {
	struct table chunks;
	s64 total_bytes;
};

struct resident_map resident_map_open(void);
void resident_map_close(struct resident_map *map);

/* Adds a mapping. Pages of a file count only if `is_shared_memory`. */
void resident_map_read(struct resident_map *map, int pagemap_fd, const struct page_frames *frames,
		       struct address_range range, bool is_shared_memory);
/* Adds one page, unless the map already has it. */
void resident_map_add(struct resident_map *map, u64 address, u32 sharers);

bool resident_map_has(const struct resident_map *map, u64 address);
s64 resident_map_bytes(const struct resident_map *map, u64 start, u64 end);
/* The first address in [start, end) whose page is in the map; `end` if there is none. */
u64 resident_map_next(const struct resident_map *map, u64 start, u64 end);
