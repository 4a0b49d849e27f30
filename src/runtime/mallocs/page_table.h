/*
 * Walks the two-level table in which jemalloc and tcmalloc look up the record of a slab by the
 * number of a page. Its root is an array among the allocator's globals.
 */
#pragma once

#include "runtime/mallocs/reading.h"

#define SLAB_RECORD_WORDS 16

struct page_table {
	u32 page_bits, leaf_bits;
	u64 record_mask; /* the bits of an entry that are the address of its record */
	u32 record_words;
	/* The addresses that a record claims. */
	struct address_range (*range_of)(const u64 *record);
	void (*read_slab)(struct malloc_reading *reading, const u64 *record, const void *layout);
	const void *layout;
};

/*
 * Finds the table, and calls `read_slab` in order of address. A record counts only if the entries
 * of the first and last pages that it claims both lead back to it.
 */
void page_table_walk(struct malloc_reading *reading, const struct page_table *table);
