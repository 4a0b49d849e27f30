/*
 * Reads mimalloc 3. A two-level map leads from each slice in use to the record of its page. The
 * other slices of its arenas are free.
 */
#include "runtime/mallocs/mimalloc_page.h"
#include "runtime/mallocs/readers.h"

#define LEAF_SLICES 8192
#define LEAF_SPAN_BYTES (LEAF_SLICES * MIMALLOC_SLICE_BYTES)
#define ARENA_WORDS 12
#define MAX_ARENAS 1024
#define MAX_TRIED_ROOTS 1024

enum {
	LAYOUT_WITH_ADDRESS,
	LAYOUT_WITH_OFFSET
};

struct page_record {
	u64 thread_id, free;
	u16 used, capacity, reserved, flags;
	u64 local_free, thread_free, block_bytes;
	u64 first_block; /* or, in its low half, the distance from this record in words */
	u64 unused;
	/* A secure or debug build has a random key here, with which it encodes its free lists. */
	u64 heap;
};

struct page_search {
	struct malloc_reading *reading;
	u32 layout;
	u64 root;
};

static u64 slice_start(u64 address)
{
	return address & -MIMALLOC_SLICE_BYTES;
}

/*
 * An arena starts with the address and size of its mapping. Its number of slices, which matches
 * that size, and the number that its own records take come a few words later.
 */
static bool read_arena(const struct malloc_reading *reading, u64 start, struct address_range *out)
{
	u64 words[ARENA_WORDS];

	if (start % MIMALLOC_SLICE_BYTES || !malloc_may_own(reading, start) ||
	    !remote_read(reading->memory, start, words, sizeof(words)) || words[0] > start ||
	    words[1] >= USER_ADDRESS_END || start - words[0] >= words[1])
		return false;
	u64 most_slices = (words[0] + words[1] - start) / MIMALLOC_SLICE_BYTES;

	for (u32 i = 2; i + 1 < ARENA_WORDS; i++) {
		if (words[i] > most_slices || words[i] <= most_slices / 2 || !words[i + 1] ||
		    words[i + 1] >= words[i])
			continue;
		*out = (struct address_range){start + words[i + 1] * MIMALLOC_SLICE_BYTES,
					      start + words[i] * MIMALLOC_SLICE_BYTES};
		return malloc_may_own(reading, out->end - sizeof(u64));
	}
	return false;
}

static GArray *find_arenas(const struct malloc_reading *reading)
{
	GArray *arenas = array_new(struct address_range);
	struct word_cursor globals = {.left = reading->globals};
	struct table seen = TABLE_OF(u64);
	struct address_range arena;
	bool is_new;

	while (arenas->len < MAX_ARENAS && word_cursor_next(reading, &globals)) {
		if (!read_arena(reading, globals.word, &arena))
			continue;
		table_put(&seen, globals.word, &is_new);
		if (is_new)
			g_array_append_val(arenas, arena);
	}
	table_clear(&seen);
	return arenas;
}

static u64 record_at(const struct page_search *search, u64 address)
{
	u64 leaf = malloc_read_word(search->reading,
				    search->root + address / LEAF_SPAN_BYTES * sizeof(u64));

	return leaf ? malloc_read_word(search->reading, leaf + address % LEAF_SPAN_BYTES /
									MIMALLOC_SLICE_BYTES *
									sizeof(u64))
		    : 0;
}

/* Returns false unless the record's first block is in the slice at `slice`. */
static bool read_page(const struct page_search *search, u64 address, u64 slice,
		      struct mimalloc_page_record *out)
{
	struct page_record record;

	if (!remote_read(search->reading->memory, address, &record, sizeof(record)) ||
	    record.heap >= USER_ADDRESS_END || !record.reserved ||
	    record.block_bytes >= USER_ADDRESS_END / record.reserved)
		return false;
	u64 first = search->layout == LAYOUT_WITH_ADDRESS
			    ? record.first_block
			    : address + (u32)record.first_block * sizeof(u64);
	u64 end = first + record.reserved * record.block_bytes;

	*out = (struct mimalloc_page_record){{{slice, slice_start(end + MIMALLOC_SLICE_BYTES - 1)},
					      first,
					      record.block_bytes,
					      record.reserved},
					     record.used,
					     record.capacity,
					     record.free,
					     record.local_free,
					     record.thread_free};
	/* A block with a large alignment starts one slice after its record. */
	return slice_start(first) == slice ||
	       (address == slice && first == slice + MIMALLOC_SLICE_BYTES);
}

static bool maps_a_page_of(const struct page_search *search, struct address_range arena)
{
	u64 end = MIN(arena.end, arena.start + LEAF_SPAN_BYTES);
	struct mimalloc_page_record page;

	if (!malloc_may_own(
		    search->reading,
		    malloc_read_word(search->reading,
				     search->root + arena.start / LEAF_SPAN_BYTES * sizeof(u64))))
		return false;
	for (u64 slice = arena.start; slice < end; slice += MIMALLOC_SLICE_BYTES)
		if (read_page(search, record_at(search, slice), slice, &page))
			return true;
	return false;
}

/* A global variable points to the root of the map. */
static bool find_root(struct page_search *search, const GArray *arenas)
{
	struct word_cursor globals = {.left = search->reading->globals};

	for (u32 tried = 0;
	     tried < MAX_TRIED_ROOTS && word_cursor_next(search->reading, &globals);) {
		if (globals.word % SMALL_PAGE_BYTES ||
		    !malloc_may_own(search->reading, globals.word))
			continue;
		tried++;
		search->root = globals.word;
		array_for_each(const struct address_range, arena, arenas)
			if (maps_a_page_of(search, *arena))
				return true;
	}
	return false;
}

/*
 * Reads the pages that start in `range`, and returns the end of the last one. In an arena, a slice
 * that belongs to no page is free.
 */
static u64 read_slices(const struct page_search *search, struct address_range range, bool is_arena)
{
	struct malloc_reading *reading = search->reading;
	u64 at = range.start, free_from = at, previous = 0;
	struct mimalloc_page_record page;

	while (at < range.end && !reading->is_stopped) {
		u64 record = record_at(search, at), next = at + MIMALLOC_SLICE_BYTES;

		if (record && is_arena)
			slab_add_free_pages(reading, (struct address_range){free_from, at});
		if (record && read_page(search, record, at, &page)) {
			reading->record =
				(struct address_range){record, record + sizeof(struct page_record)};
			mimalloc_add_page(reading, &page);
			next = MAX(next, page.slab.range.end);
		} else if (record && record != previous) {
			slab_reject(reading);
		}
		free_from = record ? next : free_from;
		previous = record;
		at = next;
	}
	if (is_arena && !reading->is_stopped)
		slab_add_free_pages(reading, (struct address_range){free_from, range.end});
	return at;
}

static int by_start(const void *left, const void *right)
{
	return COMPARE(((const struct address_range *)left)->start,
		       ((const struct address_range *)right)->start);
}

/* A block that suits no arena gets a mapping of its own, which is in the map too. */
static void read_outside_arenas(const struct page_search *search, struct address_range gap)
{
	u64 done = gap.start;

	array_for_each(const struct proc_mapping, mapping, search->reading->maps->mappings) {
		struct address_range part = {
			slice_start(MAX(mapping->start, done) + MIMALLOC_SLICE_BYTES - 1),
			MIN(mapping->end, gap.end)};

		if (mapping->writable && !mapping->inode && !mapping->shared &&
		    resident_map_next(search->reading->resident, part.start, part.end) < part.end)
			done = read_slices(search, part, false);
	}
}

void mimalloc_3_read(struct malloc_reading *reading, u32 layout)
{
	g_autoptr(GArray) arenas = find_arenas(reading);
	struct page_search search = {reading, layout, 0};
	u64 done = 0;

	if (!arenas->len || !find_root(&search, arenas))
		return;
	g_array_sort(arenas, by_start);
	array_for_each(const struct address_range, arena, arenas) {
		read_outside_arenas(&search, (struct address_range){done, arena->start});
		done = read_slices(&search, *arena, true);
	}
	read_outside_arenas(&search, (struct address_range){done, USER_ADDRESS_END});
}
