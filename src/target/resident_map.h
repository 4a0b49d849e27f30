/*
 * Which pages of a process are its memory, by the account's measure: anonymous, shared or swapped,
 * each divided among those who map it. It comes from pagemap, in pieces, so that the target never
 * waits long for its mmap lock.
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
/* Adds one page, unless it is there. */
void resident_map_add(struct resident_map *map, u64 address, u32 sharers);

bool resident_map_has(const struct resident_map *map, u64 address);
s64 resident_map_bytes(const struct resident_map *map, u64 start, u64 end);
/* The first address from `start` on whose page is there; `end` if there is none before it. */
u64 resident_map_next(const struct resident_map *map, u64 start, u64 end);
