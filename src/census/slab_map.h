/*
 * The part of the heap map for an allocator that replaces glibc's malloc: jemalloc, tcmalloc or
 * mimalloc. Its blocks have no headers, and their numbers start at 0.
 */
#pragma once

#include "base/hash_table.h"
#include "census/heap_map.h"
#include "census/target_process.h"

struct slab_map {
	const char *name;    /* of the allocator */
	const char *release; /* the statement that returns free pages; NULL if Python has none */
	u32 number_count, used_count;
	bool has_gaps;      /* some slabs in use were not understood, so their blocks are missing */
	bool partial;       /* reading stopped at a limit */
	bool lacked_memory; /* that limit was our memory quota */

	/* The remaining fields are private to slab_map.c. */
	GArray *slabs, *free_bits;
	struct table record_pages; /* u64: a page's number, plus one */
};

/* Returns NULL if the process has no such allocator, or if its layout is not recognised. */
struct slab_map *slab_map_read(const struct census_subject *subject);

/* Each of these accepts NULL as an empty map. */
void slab_map_free(struct slab_map *map);
/* Like heap_map_find() and heap_map_visit_runs(). */
bool slab_map_find(const struct slab_map *map, u64 address, struct heap_block *out);
void slab_map_visit_runs(const struct slab_map *map, heap_block_visitor *visit, void *context);
/* Whether the page at `address` has the allocator's own records, which point to its slabs. */
bool slab_map_has_records(const struct slab_map *map, u64 address);
/* Takes from `left` its first part that is in no slab. Returns false if there is none. */
bool slab_map_take_gap(const struct slab_map *map, struct address_range *left,
		       struct address_range *gap);
