/* Finds and lists the blocks of a heap map. */
#include "census/heap_map_storage.h"
#include "runtime/cpython/mimalloc.h"
#include "runtime/glibc/chunks.h"

static bool uses_slot(const struct heap_map *map, const struct heap_span *span, u64 slot)
{
	if (slot >= span->count || !span->detail)
		return slot < span->count;
	const struct pool_bits *bits =
		&g_array_index(map->pool_bits, struct pool_bits, span->detail - 1);

	return bits->used[slot / 64] >> slot % 64 & 1;
}

static u64 slot_start(const struct heap_span *span, u64 slot)
{
	return span->start + (span->header_words + slot * span->slot_words) * sizeof(u64);
}

static struct heap_block large_chunk_of(const struct heap_span *span)
{
	static const enum block_state states[] = {[SPAN_USED] = BLOCK_IN_HEAP,
						  [SPAN_FREE] = BLOCK_FREE_IN_HEAP,
						  [SPAN_POOL_BLOCK] = BLOCK_IN_POOL};

	return (struct heap_block){{span->start, span->end},
				   states[span->kind],
				   span->first_number,
				   .arena = span->arena};
}

static u64 chunk_bytes(u8 size)
{
	return (size & ~CHUNK_IS_FREE) * SIZE_UNIT_BYTES;
}

/* The last span that starts at or before `address`. There must be one. */
static const struct heap_span *span_before(const struct heap_map *map, u64 address)
{
	u32 *last_found = &map->last_found[address / SMALL_PAGE_BYTES % LAST_FOUND_COUNT];
	const struct heap_span *all = (const void *)map->spans->data, *span = all + *last_found;

	if (span->start <= address &&
	    (address < span->end || (*last_found + 1 < map->spans->len && address < span[1].start)))
		return span;
	span = all;
	for (u32 count = map->spans->len; count > 1; count -= count / 2)
		span += span[count / 2].start <= address ? count / 2 : 0;
	*last_found = span - all;
	return span;
}

static bool find_small_chunk(const struct heap_map *map, const struct heap_span *span, u64 address,
			     struct heap_block *out)
{
	const u8 *sizes = map->chunk_sizes->data + span->detail;
	u64 start = span->start;
	u32 index = 0;

	while (index + 1 < span->count && start + chunk_bytes(sizes[index]) <= address)
		start += chunk_bytes(sizes[index++]);
	*out = (struct heap_block){{start, start + chunk_bytes(sizes[index]) - GLIBC_HEADER_BYTES},
				   BLOCK_IN_HEAP,
				   .number = span->first_number + index};
	return !(sizes[index] & CHUNK_IS_FREE) && address < out->range.end;
}

static bool find_in_spans(const struct heap_map *map, u64 address, struct heap_block *out)
{
	const struct heap_span *all = (const void *)map->spans->data;

	if (!map->spans->len || address < all->start || address >= all[map->spans->len - 1].end)
		return false;
	const struct heap_span *span = span_before(map, address);

	if (address >= span->end)
		return false;
	if (span->kind == SPAN_CHUNKS)
		return find_small_chunk(map, span, address, out);
	if (span->kind != SPAN_POOL) {
		*out = large_chunk_of(span);
		return span->kind != SPAN_FREE;
	}
	u32 slot = (u32)(address - slot_start(span, 0)) / (u32)(span->slot_words * sizeof(u64));

	*out = (struct heap_block){{slot_start(span, slot), slot_start(span, slot + 1)},
				   BLOCK_IN_POOL,
				   span->first_number + slot,
				   .arena = span->arena};
	return uses_slot(map, span, slot);
}

bool heap_map_find(const struct heap_map *map, u64 address, struct heap_block *out)
{
	return find_in_spans(map, address, out) ||
	       (map->slabs && slab_map_find(map->slabs, address, out));
}

bool heap_map_overlaps(const struct heap_map *map, struct address_range range)
{
	return map->spans->len &&
	       range.end > g_array_index(map->spans, struct heap_span, 0).start &&
	       span_before(map, range.end - 1)->end > range.start;
}

static void visit_small_chunks(const struct heap_map *map, const struct heap_span *span,
			       heap_block_visitor *visit, void *context)
{
	const u8 *sizes = map->chunk_sizes->data + span->detail;
	u64 start = span->start, next = start;

	for (u32 i = 0; i < span->count; i++) {
		bool is_free = sizes[i] & CHUNK_IS_FREE;

		next += chunk_bytes(sizes[i]);
		if (i + 1 < span->count && is_free == (bool)(sizes[i + 1] & CHUNK_IS_FREE))
			continue;
		visit(context,
		      &(struct heap_block){{start, next - GLIBC_HEADER_BYTES},
					   .state = is_free ? BLOCK_FREE_IN_HEAP : BLOCK_IN_HEAP});
		start = next;
	}
}

static void visit_pool(const struct heap_map *map, const struct heap_span *span,
		       heap_block_visitor *visit, void *context)
{
	struct heap_block gap = {{span->start, 0}, BLOCK_FREE_IN_POOL, .arena = span->arena};

	for (u32 first = 0, end; first < span->count; first = end + 1) {
		for (end = span->detail ? first : span->count; uses_slot(map, span, end);)
			end++;
		if (end == first)
			continue;
		gap.range.end = slot_start(span, first);
		visit(context, &gap);
		gap.range.start = slot_start(span, end);
		visit(context, &(struct heap_block){{gap.range.end, gap.range.start},
						    BLOCK_IN_POOL,
						    .arena = span->arena});
	}
	gap.range.end = span->end;
	visit(context, &gap);
}

void heap_map_visit_runs(const struct heap_map *map, heap_block_visitor *visit, void *context)
{
	slab_map_visit_runs(map->slabs, visit, context);
	array_for_each(const struct heap_span, span, map->spans) {
		struct heap_block chunk = large_chunk_of(span);

		if (span->kind == SPAN_POOL)
			visit_pool(map, span, visit, context);
		else if (span->kind == SPAN_CHUNKS)
			visit_small_chunks(map, span, visit, context);
		else
			visit(context, &chunk);
	}
}

void heap_map_visit_blocks(const struct heap_map *map, const struct heap_block *run,
			   heap_block_visitor *visit, void *context)
{
	u64 header_bytes = heap_block_has_header(run) ? GLIBC_HEADER_BYTES : 0;
	struct heap_block block;

	for (u64 at = run->range.start; at < run->range.end && heap_map_find(map, at, &block);
	     at = block.range.end + header_bytes)
		visit(context, &block);
}

bool heap_block_was_freed(const struct heap_block *block, const struct remote *direct)
{
	u64 size_word;

	if (block->is_in_slab)
		return false;
	if (block->state == BLOCK_IN_POOL)
		return block->range.end - block->range.start > CPYTHON_MEDIUM_BLOCK_BYTES &&
		       !mimalloc_has_block(direct, block->range);
	return !remote_read(direct, block->range.start - sizeof(size_word), &size_word,
			    sizeof(size_word)) ||
	       ABS((s64)(size_word - (block->range.end - block->range.start))) >
		       2 * GLIBC_HEADER_BYTES;
}
