/* Reads the extents of jemalloc 5, when it is built for 4 KiB pages and 16-byte size steps. */
#include "runtime/mallocs/page_table.h"
#include "runtime/mallocs/readers.h"

#define EXTENT_PAGE_BITS 12
#define EXTENT_PAGE_BYTES (1ULL << EXTENT_PAGE_BITS)
#define LEAF_BITS 18
/* An entry has the size class above the record's address, and flags below its alignment. */
#define RECORD_MASK ((1ULL << 48) - 64)

/* The words of an extent's record: edata_t, or extent_t before 5.3. */
enum {
	EXTENT_BITS,
	EXTENT_ADDRESS,
	EXTENT_SIZE,
	EXTENT_FREE_BITS = 8
};

#define IS_SLAB (1 << 12)
#define CLASS_BITS 8
#define FREE_COUNT_BITS 10
#define MAX_REGIONS 512
/* The sizes of the classes above this one do not fit in an address. */
#define LAST_CLASS 168

/* Where the state is in EXTENT_BITS. The size class and the count of free blocks follow it. */
struct extent_layout {
	u32 state_shift, state_bits;
};

static const struct extent_layout layouts[JEMALLOC_LAYOUTS] = {
	{17, 3}, /* 5.3 */
	{16, 2}, /* 5.2 */
};

static u64 take_bits(u64 *word, u32 count)
{
	u64 bits = *word & ((1ULL << count) - 1);

	*word >>= count;
	return bits;
}

/* The classes are 8, 16, 32, 48 and 64 bytes, and then four for each doubling. */
static u64 class_bytes(u64 class)
{
	if (class <= 4)
		return class ? class * 16 : 8;
	return class > LAST_CLASS ? 0 : (5 + (class - 5) % 4) << (4 + (class - 5) / 4);
}

/* A large block starts at a random place in its first page, and has a spare page for that. */
static struct address_range range_of(const u64 *record)
{
	u64 start = record[EXTENT_ADDRESS] & -EXTENT_PAGE_BYTES;

	return (struct address_range){start, start + (record[EXTENT_SIZE] & -EXTENT_PAGE_BYTES)};
}

/* A slab of small blocks has the fewest pages that its blocks fill exactly. */
static void read_small(struct malloc_reading *reading, struct slab *slab, const u64 *record,
		       u64 free_count)
{
	u64 common_bytes = MIN(slab->block_bytes & -slab->block_bytes, EXTENT_PAGE_BYTES);

	slab->block_count = EXTENT_PAGE_BYTES / common_bytes;
	if (slab->block_count * slab->block_bytes != slab->range.end - slab->range.start ||
	    free_count > slab->block_count) {
		slab_reject(reading);
	} else if (slab_begin(reading, slab)) {
		memcpy(reading->free_bits, record + EXTENT_FREE_BITS, MAX_REGIONS / 8);
		slab_finish(reading, slab);
	}
}

static void read_large(struct malloc_reading *reading, struct slab *slab)
{
	u64 extent_bytes = slab->range.end - slab->range.start;

	if (extent_bytes > slab->block_bytes + EXTENT_PAGE_BYTES ||
	    extent_bytes < slab->block_bytes / 2) {
		slab_reject(reading);
		return;
	}
	/* From 5.3.1, a large block is rounded up only to whole pages, not to its class. */
	slab->block_bytes = MIN(slab->block_bytes, slab->range.end - slab->first_block);
	if (slab_begin(reading, slab))
		slab_finish(reading, slab);
}

static void read_extent(struct malloc_reading *reading, const u64 *record, const void *context)
{
	const struct extent_layout *layout = context;
	u64 bits = record[EXTENT_BITS] >> layout->state_shift;
	bool is_active = !take_bits(&bits, layout->state_bits);
	struct slab slab = {range_of(record), record[EXTENT_ADDRESS],
			    class_bytes(take_bits(&bits, CLASS_BITS)), 1};

	if (!is_active)
		slab_add_free_pages(reading, slab.range);
	else if (!slab.block_bytes) /* An extent has no class while it is being taken or freed. */
		return;
	else if (record[EXTENT_BITS] & IS_SLAB)
		read_small(reading, &slab, record, take_bits(&bits, FREE_COUNT_BITS));
	else
		read_large(reading, &slab);
}

void jemalloc_read(struct malloc_reading *reading, u32 layout)
{
	page_table_walk(reading, &(struct page_table){EXTENT_PAGE_BITS, LEAF_BITS, RECORD_MASK,
						      SLAB_RECORD_WORDS, range_of, read_extent,
						      &layouts[layout]});
}
