/* Reads the arenas, segments, pages and free lists of CPython's mimalloc. */
#include "runtime/cpython/mimalloc.h"

#include "runtime/cpython/roots.h"

#define SEGMENT_SLICES (CPYTHON_SEGMENT_BYTES / CPYTHON_SLICE_BYTES)
#define MAX_ARENAS 128
#define MAX_ARENA_SEGMENTS (1 << 20)
#define MAX_GLOBALS_BYTES (16 * MIB)
#define MAX_DELAYED_BLOCKS (1 << 16)
/* mimalloc's array of arenas is aligned to a cache line. */
#define ARRAY_ALIGNMENT 64

struct segment_header {
	u64 size_bytes, page_count, cookie;
	bool is_in_arena;
};

/* The entry of a slice in its segment's table. Only the first slice of a page has a valid one. */
struct slice_entry {
	u32 slice_count, used_count, block_bytes;
	u16 block_count;
	u64 free_lists[3], heap;
	bool has_delayed;
};

static u64 field_of(const u8 *bytes, u32 offset, size_t size)
{
	u64 value = 0;

	memcpy(&value, bytes + offset, size);
	return value;
}

static bool read_slice(const struct remote *from, u64 segment, u64 index, struct slice_entry *out)
{
	u8 bytes[CPYTHON_PAGE_ENTRY_BYTES];

	if (!remote_read(from, segment + CPYTHON_SEGMENT_SLICES + index * sizeof(bytes), bytes,
			 sizeof(bytes)))
		return false;
	u64 foreign = field_of(bytes, CPYTHON_PAGE_THREAD_FREE, 8);

	*out = (struct slice_entry){
		.slice_count = field_of(bytes, CPYTHON_PAGE_SLICE_COUNT, 4),
		.used_count = field_of(bytes, CPYTHON_PAGE_USED, 4),
		.block_bytes = field_of(bytes, CPYTHON_PAGE_BLOCK_BYTES, 4),
		.block_count = field_of(bytes, CPYTHON_PAGE_CAPACITY, 2),
		.free_lists = {field_of(bytes, CPYTHON_PAGE_FREE, 8),
			       field_of(bytes, CPYTHON_PAGE_LOCAL_FREE, 8), foreign & ~3ULL},
		.heap = field_of(bytes, CPYTHON_PAGE_HEAP, 8),
		.has_delayed = (foreign & 3) == CPYTHON_PAGE_HAS_DELAYED,
	};
	return true;
}

/* A segment's first page is its own header. */
static bool read_segment(const struct remote *from, u64 address, struct segment_header *out)
{
	u8 bytes[CPYTHON_SEGMENT_SLICES];
	struct slice_entry first;

	if (address % CPYTHON_SEGMENT_BYTES || !remote_read(from, address, bytes, sizeof(bytes)))
		return false;
	u64 slice_count = field_of(bytes, CPYTHON_SEGMENT_SLICE_COUNT, 8);

	*out = (struct segment_header){
		field_of(bytes, CPYTHON_SEGMENT_SIZE, 8), field_of(bytes, CPYTHON_SEGMENT_USED, 8),
		field_of(bytes, CPYTHON_SEGMENT_COOKIE, 8) ^ address,
		field_of(bytes, CPYTHON_SEGMENT_ORIGIN, 4) == CPYTHON_ORIGIN_ARENA};
	return slice_count > 1 && slice_count <= UINT32_MAX &&
	       out->size_bytes == slice_count * CPYTHON_SLICE_BYTES &&
	       address + out->size_bytes <= USER_ADDRESS_END &&
	       read_slice(from, address, 0, &first) && first.slice_count == 1 &&
	       first.block_bytes == CPYTHON_SLICE_BYTES;
}

u64 mimalloc_segment_bytes(const struct remote *from, u64 address, bool *is_in_arena)
{
	struct segment_header segment;

	if (!read_segment(from, address, &segment))
		return 0;
	*is_in_arena = segment.is_in_arena;
	return segment.size_bytes;
}

static const struct address_range *arena_at(const struct mimalloc *allocator, u64 address)
{
	array_for_each(const struct address_range, arena, allocator->arenas)
		if (arena->start <= address && address < arena->end)
			return arena;
	return NULL;
}

/* Adds the arenas of the array at `array`, if it is one. They are numbered from 1. */
static void read_arenas(struct mimalloc *allocator, u64 array)
{
	u64 record, words[CPYTHON_ARENA_FIELD_COUNT / 8 + 1];

	for (u64 i = 0; i < MAX_ARENAS; i++) {
		if (!remote_read(allocator->memory, array + i * 8, &record, sizeof(record)) ||
		    !record || record % 8 ||
		    !remote_read(allocator->memory, record, words, sizeof(words)))
			return;
		u64 start = words[CPYTHON_ARENA_START / 8];
		u64 count = words[CPYTHON_ARENA_SEGMENT_COUNT / 8];
		struct address_range arena = {start, start + count * CPYTHON_SEGMENT_BYTES};

		if ((u32)words[0] != i + 1 || start % CPYTHON_SEGMENT_BYTES ||
		    start >= USER_ADDRESS_END || !count || count > MAX_ARENA_SEGMENTS ||
		    words[CPYTHON_ARENA_FIELD_COUNT / 8] != (count + 63) / 64)
			return;
		g_array_append_val(allocator->arenas, arena);
	}
}

/*
 * A segment that is given back to its arena stays resident for a while, often without a header, so
 * only the arenas' bounds show that it is free. No exported symbol leads to their array. It is
 * among the zero-initialised globals that follow _PyRuntime, and lists the arena of
 * `known_segment`.
 */
static void find_arenas(struct mimalloc *allocator, const struct proc_maps *maps, u64 runtime,
			u64 known_segment)
{
	const struct proc_mapping *data = proc_maps_find(maps, runtime);
	const struct proc_mapping *rest = data ? proc_maps_find(maps, data->end) : NULL;
	u64 end = rest && !rest->inode ? rest->end : data ? data->end : 0;

	for (u64 at = runtime & -ARRAY_ALIGNMENT; at < MIN(end, runtime + MAX_GLOBALS_BYTES);
	     at += ARRAY_ALIGNMENT) {
		read_arenas(allocator, at);
		if (arena_at(allocator, known_segment))
			return;
		g_array_set_size(allocator->arenas, 0);
	}
}

/* A library may have a mimalloc of its own. CPython's is the one that holds sys.modules. */
struct mimalloc mimalloc_open(const struct python_heap *python, const struct proc_maps *maps)
{
	struct mimalloc allocator = {.arenas = array_new(struct address_range),
				     .heaps = TABLE_OF(u64),
				     .delayed = TABLE_OF(u64)};
	struct segment_header segment;

	if (!python || !python->layout->has_mimalloc)
		return allocator;
	g_autoptr(GArray) tables = python_module_tables(python);
	u64 known = tables->len ? g_array_index(tables, u64, tables->len - 1) : 0;

	known -= known % CPYTHON_SEGMENT_BYTES;
	allocator.memory = &python->memory;
	if (!read_segment(allocator.memory, known, &segment))
		return allocator;
	allocator.cookie = segment.cookie;
	if (segment.is_in_arena)
		find_arenas(&allocator, maps, python->runtime_address, known);
	return allocator;
}

void mimalloc_close(struct mimalloc *allocator)
{
	g_array_unref(allocator->arenas);
	table_clear(&allocator->heaps);
	table_clear(&allocator->delayed);
}

/* False if `address` is not a block of the page, or is already marked. */
static bool mark_free(struct mimalloc_page *page, u64 address)
{
	u64 offset = address - page->first_block, index = offset / page->block_bytes;

	if (index >= page->block_count || offset % page->block_bytes ||
	    !(page->used[index / 64] >> index % 64 & 1))
		return false;
	page->used[index / 64] &= ~(1ULL << index % 64);
	return true;
}

/*
 * The first block that another thread frees in a full page goes on a list of the page's heap, and
 * stays there while the heap's thread is idle. A large block always fills its page.
 */
static void mark_delayed(struct mimalloc *allocator, u64 heap, struct mimalloc_page *page)
{
	u64 at = heap + CPYTHON_HEAP_DELAYED_FREE;
	bool is_new = false;

	if (heap)
		table_put(&allocator->heaps, heap, &is_new);
	while (is_new && allocator->delayed.count < MAX_DELAYED_BLOCKS &&
	       remote_read(allocator->memory, at, &at, sizeof(at)) && at)
		table_put(&allocator->delayed, at, &is_new);
	for (u32 i = 0; i < page->block_count; i++)
		if (table_find(&allocator->delayed, page->first_block + i * page->block_bytes))
			mark_free(page, page->first_block + i * page->block_bytes);
}

/* Small blocks start a little way into their page, so that pages use different cache lines. */
static u64 lead_bytes(u64 block_bytes)
{
	return block_bytes <= 64 ? 3 * block_bytes : block_bytes <= 512 ? block_bytes : 0;
}

/* Fills in the blocks of `page`, whose range is set. False if the entry is not a page's. */
static bool find_blocks(const struct slice_entry *slice, struct mimalloc_page *page)
{
	u64 page_bytes = page->range.end - page->range.start;

	page->block_bytes =
		slice->block_bytes >= CPYTHON_HUGE_BLOCK_BYTES ? page_bytes : slice->block_bytes;
	page->first_block = page->range.start + lead_bytes(page->block_bytes);
	/* Blocks that other threads have freed still count as used. */
	page->block_count = slice->block_bytes && slice->used_count ? slice->block_count : 0;
	page->has_free = slice->used_count < slice->block_count || slice->free_lists[2] ||
			 slice->has_delayed;
	return !page->block_count ||
	       (page->block_bytes % 8 == 0 && page->block_count <= MIMALLOC_MAX_BLOCKS &&
		(page->block_count == 1 || page->block_bytes <= CPYTHON_MEDIUM_BLOCK_BYTES) &&
		page->first_block + page->block_count * page->block_bytes <= page->range.end);
}

static void find_free(struct mimalloc *allocator, const struct slice_entry *slice,
		      struct mimalloc_page *page)
{
	memset(page->used, 0xff, sizeof(page->used));
	for (size_t i = 0; i < G_N_ELEMENTS(slice->free_lists); i++)
		for (u64 at = slice->free_lists[i]; mark_free(page, at);)
			if (!remote_read(allocator->memory, at, &at, sizeof(at)))
				break;
	if (slice->has_delayed)
		mark_delayed(allocator, slice->heap, page);
}

/* A page that changes while it is read is left out, one slice at a time. */
static void visit_pages(struct mimalloc *allocator, u64 segment, u64 size_bytes,
			mimalloc_visitor *visit, void *context)
{
	u64 count = size_bytes / CPYTHON_SLICE_BYTES;
	struct mimalloc_page page = {0};
	struct slice_entry slice;

	for (u64 index = 0; index < MIN(count, SEGMENT_SLICES) &&
			    read_slice(allocator->memory, segment, index, &slice);) {
		page.range.start = segment + index * CPYTHON_SLICE_BYTES;
		page.range.end = page.range.start + slice.slice_count * CPYTHON_SLICE_BYTES;
		if (!slice.slice_count || slice.slice_count > count - index ||
		    !find_blocks(&slice, &page)) {
			index++;
			continue;
		}
		if (page.block_count && page.has_free)
			find_free(allocator, &slice, &page);
		visit(context, &page);
		index += slice.slice_count;
	}
}

u64 mimalloc_visit(struct mimalloc *allocator, u64 address, mimalloc_visitor *visit, void *context)
{
	struct segment_header segment;
	u8 byte;

	if (!allocator->cookie)
		return 0;
	/* A segment with no pages has been freed, and its old size may cover newer segments. */
	if (read_segment(allocator->memory, address, &segment) &&
	    segment.cookie == allocator->cookie && segment.page_count) {
		visit_pages(allocator, address, segment.size_bytes, visit, context);
		return segment.size_bytes;
	}
	if (!arena_at(allocator, address))
		return 0;
	u64 end = (address | (CPYTHON_SEGMENT_BYTES - 1)) + 1;

	/* A header that cannot be read, as when it is swapped out, is no sign of free memory. */
	if (remote_read(allocator->memory, address, &byte, 1))
		visit(context, &(struct mimalloc_page){.range = {address, end}});
	return end - address;
}

bool mimalloc_has_block(const struct remote *from, struct address_range block)
{
	u64 offset = block.start % CPYTHON_SEGMENT_BYTES;
	struct slice_entry slice;

	return read_slice(from, block.start - offset, offset / CPYTHON_SLICE_BYTES, &slice) &&
	       slice.slice_count * CPYTHON_SLICE_BYTES == block.end - block.start &&
	       slice.block_bytes && slice.used_count && !slice.has_delayed && !slice.free_lists[2];
}
