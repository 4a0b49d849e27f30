/* Reads the spans of gperftools' tcmalloc, when it is built with its default pages of 8 KiB. */
#include "runtime/mallocs/page_table.h"
#include "runtime/mallocs/readers.h"

#define SPAN_PAGE_BITS 13
#define LEAF_BITS 18
#define MAX_CLASSES 256
#define LARGEST_CLASS_BYTES (256 * KIB)

/* The words of a Span. */
enum {
	SPAN_FIRST_PAGE,
	SPAN_PAGES,
	SPAN_FREE_LIST = 4,
	SPAN_BITS,
	SPAN_WORDS
};

struct size_classes {
	u32 bytes[MAX_CLASSES]; /* class 0 stands for a large block */
};

static struct address_range range_of(const u64 *record)
{
	if ((record[SPAN_FIRST_PAGE] | record[SPAN_PAGES]) >= USER_ADDRESS_END >> SPAN_PAGE_BITS)
		return (struct address_range){0};
	return (struct address_range){record[SPAN_FIRST_PAGE] << SPAN_PAGE_BITS,
				      (record[SPAN_FIRST_PAGE] + record[SPAN_PAGES])
					      << SPAN_PAGE_BITS};
}

/* The table of sizes starts with 0 and 8, and rises to the largest class. */
static bool read_classes(const struct malloc_reading *reading, u64 address,
			 struct size_classes *out)
{
	*out = (struct size_classes){0};
	for (u32 i = 0; i < MAX_CLASSES; i++) {
		if (!remote_read(reading->memory, address + i * sizeof(u32), &out->bytes[i],
				 sizeof(u32)) ||
		    (i ? out->bytes[i] <= out->bytes[i - 1] : out->bytes[i]))
			return false;
		if (out->bytes[i] == LARGEST_CLASS_BYTES)
			return true;
	}
	return false;
}

static bool find_classes(const struct malloc_reading *reading, struct size_classes *out)
{
	struct word_cursor globals = {.left = reading->globals};

	while (word_cursor_next(reading, &globals))
		if ((globals.word == 8ULL << 32 && read_classes(reading, globals.address, out)) ||
		    (globals.word == (16ULL << 32 | 8) &&
		     read_classes(reading, globals.address - sizeof(u32), out)))
			return true;
	return false;
}

static void read_span(struct malloc_reading *reading, const u64 *record, const void *context)
{
	const struct size_classes *classes = context;
	u16 used_count = record[SPAN_BITS];
	u8 class = record[SPAN_BITS] >> 16;
	bool is_free = record[SPAN_BITS] >> 24 & 3;
	struct address_range range = range_of(record);
	u64 span_bytes = range.end - range.start;
	struct slab slab = {range, range.start, class ? classes->bytes[class] : span_bytes, 0};

	if (is_free) {
		slab_add_free_pages(reading, range);
		return;
	}
	if (slab.block_bytes)
		slab.block_count = MIN(span_bytes / slab.block_bytes, UINT32_MAX);
	if (class && used_count > slab.block_count) {
		slab_reject(reading);
	} else if (slab_begin(reading, &slab)) {
		slab_mark_free_list(reading, &slab, class ? record[SPAN_FREE_LIST] : 0);
		slab_finish(reading, &slab);
	}
}

void tcmalloc_read(struct malloc_reading *reading, G_GNUC_UNUSED u32 layout)
{
	struct size_classes classes;

	if (find_classes(reading, &classes))
		page_table_walk(reading,
				&(struct page_table){SPAN_PAGE_BITS, LEAF_BITS, UINT64_MAX,
						     SPAN_WORDS, range_of, read_span, &classes});
}
