/*
 * Reads mimalloc 2. Its memory is in aligned segments, each of which starts with a header and an
 * array of records, one for each slice. A page is a run of slices.
 */
#include "runtime/mallocs/mimalloc_page.h"
#include "runtime/mallocs/readers.h"

#define SEGMENT_SLICES 512
#define SEGMENT_BYTES (SEGMENT_SLICES * MIMALLOC_SLICE_BYTES)
#define HEADER_WORDS 64
/* A 32-bit block size with this value means that the block fills its page. */
#define HUGE_BLOCK_BYTES (2ULL * GIB)
/* Free slices have a block size of 0, and of 1 once their whole segment is freed. */
#define FREED_BLOCK_BYTES 1

/* The last words of a segment's header. What comes before them differs with each release. */
enum {
	ALL_SLICES,
	HEADER_SLICES,
	SEGMENT_KIND,
	RECORD_COUNT,
	THREAD_ID,
	FIRST_RECORD
};
/* The segment's cookie is at most this many words before those. */
#define COOKIE_DISTANCE 3

enum {
	LAYOUT_2_0_9,
	LAYOUT_2_1_2,
	LAYOUT_2_1_4
};

struct slice_record {
	u32 slice_count, slice_offset;
	u16 flags, capacity, reserved, more_flags;
	u64 free;
	union {
		struct {
			u32 used, block_bytes;
			u64 local_free, thread_free, rest[4];
		} older;
		struct {
			u64 local_free;
			u16 used;
			u64 block_bytes, first_block, thread_free, rest[4];
		} newer;
	};
};

#define OLDER_RECORD_BYTES 80
G_STATIC_ASSERT(sizeof(struct slice_record) == 96);

struct segment_search {
	struct malloc_reading *reading;
	u32 layout;
	u64 key; /* a segment's cookie is its address XORed with this; 0 until it is known */
};

struct mimalloc_segment {
	u64 start, records;
	u64 slice_count, header_slices;
};

/*
 * The key is among the allocator's globals. That tells its segments from those of a copy of
 * mimalloc inside a library, such as Arrow.
 */
static bool is_cookie(struct segment_search *search, u64 segment, u64 word)
{
	struct word_cursor globals = {.left = search->reading->globals};

	/* The key is random, so a word that looks like a pointer or a count is no cookie. */
	while (!search->key && word >= USER_ADDRESS_END &&
	       word_cursor_next(search->reading, &globals))
		if (globals.word == (word ^ segment))
			search->key = globals.word;
	return search->key && (word ^ segment) == search->key;
}

static bool ends_header(const u64 *words)
{
	return words[HEADER_SLICES] && words[HEADER_SLICES] < words[ALL_SLICES] &&
	       words[ALL_SLICES] < USER_ADDRESS_END / MIMALLOC_SLICE_BYTES &&
	       words[SEGMENT_KIND] <= 1 &&
	       words[RECORD_COUNT] == MIN(words[ALL_SLICES], SEGMENT_SLICES) &&
	       words[FIRST_RECORD] == words[HEADER_SLICES];
}

static bool read_header(struct segment_search *search, u64 start, struct mimalloc_segment *out)
{
	u64 words[HEADER_WORDS];

	if (!resident_map_has(search->reading->resident, start) ||
	    !remote_read(search->reading->memory, start, words, sizeof(words)))
		return false;
	for (u32 i = COOKIE_DISTANCE; i + FIRST_RECORD < HEADER_WORDS; i++) {
		if (!ends_header(words + i))
			continue;
		*out = (struct mimalloc_segment){start, start + (i + FIRST_RECORD) * sizeof(u64),
						 words[i + ALL_SLICES], words[i + HEADER_SLICES]};
		for (u32 back = 1; back <= COOKIE_DISTANCE; back++)
			if (is_cookie(search, start, words[i - back]))
				return true;
	}
	return false;
}

/* Older releases do not store how far into its page the first block is. */
static u64 lead_bytes(u32 layout, u64 block_bytes)
{
	if (layout == LAYOUT_2_0_9)
		return block_bytes <= 1024 ? 384 : 0;
	if (block_bytes <= 64)
		return 3 * block_bytes;
	return block_bytes <= 512 ? block_bytes : 0;
}

static struct mimalloc_page_record page_of(const struct slice_record *record, u32 layout,
					   struct address_range range)
{
	if (layout == LAYOUT_2_1_4)
		return (struct mimalloc_page_record){{range, record->newer.first_block,
						      record->newer.block_bytes, record->reserved},
						     record->newer.used,
						     record->capacity,
						     record->free,
						     record->newer.local_free,
						     record->newer.thread_free};
	u64 block_bytes = record->older.block_bytes == HUGE_BLOCK_BYTES ? range.end - range.start
									: record->older.block_bytes;

	return (struct mimalloc_page_record){{range, range.start + lead_bytes(layout, block_bytes),
					      block_bytes, record->reserved},
					     record->older.used,
					     record->capacity,
					     record->free,
					     record->older.local_free,
					     record->older.thread_free};
}

/* A freed segment keeps its header, though a newer segment may have taken a part of it. */
static u64 end_of_free(struct segment_search *search, struct address_range range)
{
	struct mimalloc_segment newer;

	for (u64 at = (range.start | (SEGMENT_BYTES - 1)) + 1; at < range.end; at += SEGMENT_BYTES)
		if (!malloc_may_own(search->reading, at) || read_header(search, at, &newer))
			return at;
	return range.end;
}

/* Returns the address up to which the segment's memory is accounted for. */
static u64 read_segment(struct segment_search *search, const struct mimalloc_segment *segment)
{
	struct malloc_reading *reading = search->reading;
	struct slice_record record = {0};
	u64 record_bytes = search->layout == LAYOUT_2_1_4 ? sizeof(record) : OLDER_RECORD_BYTES;
	u64 done = segment->start + 1;

	for (u64 i = segment->header_slices; i < MIN(segment->slice_count, SEGMENT_SLICES);
	     i += record.slice_count) {
		u64 address = segment->records + i * record_bytes;

		if (!remote_read(reading->memory, address, &record, record_bytes) ||
		    record.slice_offset || !record.slice_count ||
		    record.slice_count > segment->slice_count - i) {
			slab_reject(reading);
			break;
		}
		reading->record = (struct address_range){address, address + record_bytes};
		u64 start = segment->start + i * MIMALLOC_SLICE_BYTES;
		struct address_range range = {start,
					      start + record.slice_count * MIMALLOC_SLICE_BYTES};
		struct mimalloc_page_record page = page_of(&record, search->layout, range);

		if (page.slab.block_bytes <= FREED_BLOCK_BYTES) {
			range.end = end_of_free(search, range);
			slab_add_free_pages(reading, range);
		} else if (record.reserved ==
			   (range.end - page.slab.first_block) / page.slab.block_bytes) {
			mimalloc_add_page(reading, &page);
		} else {
			slab_reject(reading);
		}
		done = range.end;
	}
	return done;
}

void mimalloc_2_read(struct malloc_reading *reading, u32 layout)
{
	struct segment_search search = {reading, layout, 0};
	struct mimalloc_segment segment;
	u64 at = 0;

	array_for_each(const struct proc_mapping, mapping, reading->maps->mappings) {
		if (!mapping->writable || mapping->inode || mapping->shared)
			continue;
		for (at = MAX(at, mapping->start); !reading->is_stopped;) {
			u64 start = (at + SEGMENT_BYTES - 1) & -SEGMENT_BYTES;

			if (start >= mapping->end)
				break;
			at = read_header(&search, start, &segment) ? read_segment(&search, &segment)
								   : start + 1;
		}
	}
}
