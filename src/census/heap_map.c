/*
 * Builds the heap map: scans anonymous memory, and recognises glibc's heaps, its mmapped chunks and
 * CPython's pools or mimalloc segments by their headers.
 */
#include "base/memory_quota.h"
#include "census/heap_map_storage.h"
#include "runtime/cpython/mimalloc.h"
#include "runtime/glibc/chunks.h"

/* Unrecognised memory is checked for headers page by page, up to this many pages (8 GiB). */
#define MAX_TRIED_PAGES (2 << 20)
#define MAX_CHUNKS_PER_SPAN 64
#define MAX_NUMBERS (1U << 31)
#define SPANS_PER_MEMORY_CHECK 4096
/* The graph needs about this many times the map's memory, which must stay free in our quota. */
#define GRAPH_TIMES 3

struct heap_reading {
	const struct heap_sources *from;
	struct heap_map *map;
	u32 tried_pages;
	struct mimalloc mimalloc;
	u64 segment_end; /* a segment that is not all writable spans several mappings */
};

static bool has_room(struct heap_reading *reading)
{
	struct heap_map *map = reading->map;
	size_t bytes = map->spans->len * sizeof(struct heap_span) + map->chunk_sizes->len +
		       map->pool_bits->len * sizeof(struct pool_bits);

	if (map->spans->len % SPANS_PER_MEMORY_CHECK == 0 && !map->lacked_memory)
		map->lacked_memory = !quota_permits((s64)bytes * GRAPH_TIMES, OMITTED_CENSUS);
	return !map->lacked_memory && map->spans->len < reading->from->max_spans &&
	       map->number_count < MAX_NUMBERS;
}

/* Returns NULL once a limit is reached. */
static struct heap_span *add_span(struct heap_reading *reading, struct heap_span span)
{
	struct heap_map *map = reading->map;

	map->partial |= !has_room(reading);
	if (map->partial)
		return NULL;
	span.first_number = map->number_count;
	map->number_count += span.count;
	g_array_append_val(map->spans, span);
	return &g_array_index(map->spans, struct heap_span, map->spans->len - 1);
}

/* Returns the span to which a small chunk at `start` is added, or NULL at a limit. */
static struct heap_span *span_to_extend(struct heap_reading *reading, u64 start)
{
	const struct heap_map *map = reading->map;
	struct heap_span *last =
		map->spans->len ? &g_array_index(map->spans, struct heap_span, map->spans->len - 1)
				: NULL;

	if (last && last->kind == SPAN_CHUNKS && last->count < MAX_CHUNKS_PER_SPAN &&
	    last->end + GLIBC_HEADER_BYTES == start)
		return last;
	return add_span(reading, (struct heap_span){start, .detail = map->chunk_sizes->len,
						    .kind = SPAN_CHUNKS});
}

static void add_chunk(void *context, struct address_range range, bool is_free)
{
	struct heap_reading *reading = context;
	struct heap_map *map = reading->map;
	u64 units = (range.end - range.start + GLIBC_HEADER_BYTES) / SIZE_UNIT_BYTES;
	struct heap_span *span =
		units < CHUNK_IS_FREE
			? span_to_extend(reading, range.start)
			: add_span(reading,
				   (struct heap_span){range.start,
						      .kind = is_free ? SPAN_FREE : SPAN_USED});

	if (!span)
		return;
	span->end = range.end;
	span->count++;
	map->number_count++;
	map->used_count += !is_free;
	if (span->kind == SPAN_CHUNKS)
		g_byte_array_append(map->chunk_sizes, &(u8){units | (is_free ? CHUNK_IS_FREE : 0)},
				    1);
}

/* `used` has a bit for each slot, and is NULL if all are in use. */
static void add_slots(struct heap_reading *reading, struct heap_span slots, const u64 *used)
{
	struct heap_map *map = reading->map;
	struct heap_span *span = add_span(reading, slots);

	if (!span)
		return;
	map->used_count += slots.count;
	if (!used)
		return;
	g_array_append_vals(map->pool_bits, used, 1);
	span->detail = map->pool_bits->len;
	for (size_t i = 0; i < PYTHON_MAX_POOL_SLOTS / 64; i++)
		map->used_count -= __builtin_popcountll(~used[i]);
}

/* Only the header of a full pool is read, which makes large data sets quick to list. */
static bool add_pool(struct heap_reading *reading, u64 address, const u64 *words)
{
	struct heap_map *map = reading->map;
	struct python_pool pool;

	if (!python_pool_parse(words, map->pool_bytes, &pool) ||
	    (pool.has_free &&
	     !python_pool_read(reading->from->memory, address, map->pool_bytes, &pool)))
		return false;
	add_slots(reading,
		  (struct heap_span){address, address + map->pool_bytes, .arena = pool.arena,
				     .count = pool.slot_count,
				     .slot_words = pool.slot_bytes / sizeof(u64),
				     .header_words = PYTHON_POOL_HEADER_WORDS, .kind = SPAN_POOL},
		  pool.has_free ? pool.used : NULL);
	return true;
}

/* Adds a range of mimalloc's that has no block in use. */
static void add_gap(struct heap_reading *reading, u64 start, u64 end)
{
	GArray *spans = reading->map->spans;
	struct heap_span *last =
		spans->len ? &g_array_index(spans, struct heap_span, spans->len - 1) : NULL;

	/* Staying within a segment keeps a span's size within 32 bits. */
	if (last && last->kind == SPAN_POOL && last->end == start && start % CPYTHON_SEGMENT_BYTES)
		last->end = end;
	else if (start < end)
		add_span(reading,
			 (struct heap_span){start, end, .slot_words = 1, .kind = SPAN_POOL});
}

/*
 * Adds a page of mimalloc as one or more pools. mimalloc mostly takes new pages in order of
 * address, so each MiB stands for one of the arenas of a default build.
 */
static void add_mimalloc_page(void *context, const struct mimalloc_page *page)
{
	struct heap_reading *reading = context;
	bool is_large = page->block_bytes > CPYTHON_MEDIUM_BLOCK_BYTES;
	u32 count = is_large && page->has_free && !(*page->used & 1) ? 0 : page->block_count;
	u64 at = count ? page->first_block : page->range.start;

	add_gap(reading, page->range.start, at);
	for (u32 first = 0; first < count; first += PYTHON_MAX_POOL_SLOTS) {
		struct heap_span span = {
			at, .arena = at / MIB, .count = MIN(count - first, PYTHON_MAX_POOL_SLOTS),
			.slot_words = is_large ? 0 : page->block_bytes / sizeof(u64),
			.kind = is_large ? SPAN_POOL_BLOCK : SPAN_POOL};

		span.end = at += span.count * page->block_bytes;
		add_slots(reading, span,
			  page->has_free && !is_large ? &page->used[first / 64] : NULL);
	}
	add_gap(reading, at, page->range.end);
}

/* Adds the segment, pool, chunk or heap that starts at the page `at`. Returns its size in bytes, or
 * 0. */
static u64 read_page(struct heap_reading *reading, u64 at, u64 end, bool follows_pool)
{
	u64 words[PYTHON_POOL_HEADER_WORDS], pool_bytes = reading->map->pool_bytes, bytes;
	bool may_be_pool = pool_bytes && at % pool_bytes == 0 && pool_bytes <= end - at;

	if ((bytes = mimalloc_visit(&reading->mimalloc, at, add_mimalloc_page, reading))) {
		reading->segment_end = at + bytes;
		return bytes;
	}
	if ((!follows_pool && reading->tried_pages++ >= MAX_TRIED_PAGES) ||
	    !remote_read(reading->from->direct, at, words, sizeof(words)))
		return 0;
	if (may_be_pool && add_pool(reading, at, words))
		return pool_bytes;
	if ((bytes = glibc_mapped_chunk_bytes(words)) && bytes <= end - at) {
		add_chunk(reading, (struct address_range){at + GLIBC_HEADER_BYTES, at + bytes},
			  false);
		return bytes;
	}
	if ((bytes = glibc_thread_heap_bytes(at, words)) && bytes % PAGE_BYTES == 0) {
		/* The heap may have grown since the mappings were read. */
		bytes = MIN(bytes, end - at);
		glibc_visit_chunks(reading->from->memory, (struct address_range){at, at + bytes},
				   add_chunk, reading);
		return bytes;
	}
	return 0;
}

static void read_run(struct heap_reading *reading, struct address_range run)
{
	const struct resident_map *resident = reading->from->resident;
	u64 bytes = 0;

	for (u64 at = MAX(run.start, reading->segment_end);
	     !reading->map->partial && (at = resident_map_next(resident, at, run.end)) < run.end;
	     at += bytes ?: PAGE_BYTES)
		bytes = read_page(reading, at, run.end, bytes && bytes == reading->map->pool_bytes);
}

static bool is_main_heap(const struct proc_mapping *mapping)
{
	return g_str_equal(mapping->path, "[heap]");
}

static bool is_plain(const struct proc_mapping *mapping)
{
	return mapping->writable && !mapping->shared && !mapping->inode &&
	       !g_str_equal(mapping->path, "[stack]");
}

/* The slabs of another malloc are skipped. If it uses the main heap, glibc does not. */
static void read_mappings(struct heap_reading *reading, struct address_range run, bool is_main)
{
	struct address_range left = run, gap;

	while (slab_map_take_gap(reading->map->slabs, &left, &gap)) {
		if (!is_main)
			read_run(reading, gap);
		else if (gap.start == run.start && gap.end == run.end)
			glibc_visit_chunks(reading->from->memory, run, add_chunk, reading);
	}
}

static void adopt_slabs(struct heap_map *map, struct slab_map *slabs)
{
	map->slabs = slabs;
	map->number_count = slabs->number_count;
	map->used_count = slabs->used_count;
	map->partial = slabs->partial;
	map->lacked_memory = slabs->lacked_memory;
}

/*
 * Adjacent mappings are read as one, because madvise() can split a mapping in two, as when NumPy
 * asks for huge pages.
 */
void heap_map_read(const struct heap_sources *from, struct slab_map *slabs, struct heap_map *out)
{
	const struct proc_mapping *all = (const void *)from->maps->mappings->data;
	struct heap_reading reading = {from, out,
				       .mimalloc = mimalloc_open(from->python, from->maps)};

	*out = (struct heap_map){g_array_new(FALSE, FALSE, sizeof(struct heap_span)),
				 g_byte_array_new(), array_new(struct pool_bits),
				 .pool_bytes = from->pool_bytes,
				 .last_found = g_new0(u32, LAST_FOUND_COUNT)};
	if (slabs)
		adopt_slabs(out, slabs);
	for (u32 first = 0, next, count = from->maps->mappings->len; first < count; first = next) {
		next = first + 1;
		if (!is_plain(&all[first]))
			continue;
		while (next < count && is_plain(&all[next]) &&
		       all[next].start == all[next - 1].end &&
		       is_main_heap(&all[next]) == is_main_heap(&all[first]))
			next++;
		read_mappings(&reading, (struct address_range){all[first].start, all[next - 1].end},
			      is_main_heap(&all[first]));
	}
	mimalloc_close(&reading.mimalloc);
}

void heap_map_clear(struct heap_map *map)
{
	g_clear_pointer(&map->slabs, slab_map_free);
	g_clear_pointer(&map->spans, g_array_unref);
	g_clear_pointer(&map->last_found, g_free);
	g_clear_pointer(&map->chunk_sizes, g_byte_array_unref);
	g_clear_pointer(&map->pool_bits, g_array_unref);
}
