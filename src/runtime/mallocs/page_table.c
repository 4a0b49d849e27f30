/* Finds an allocator's table of pages without symbols, by records that agree with the table. */
#include "runtime/mallocs/page_table.h"

#define ADDRESS_BITS 48
/* What may be a leaf is given up after this many different entries. */
#define MAX_TRIED_ENTRIES 64
#define MAX_TRIED_LEAVES 16384

static u64 leaf_entries(const struct page_table *table)
{
	return 1ULL << table->leaf_bits;
}

static struct address_range entries_at(u64 address, u64 count)
{
	return (struct address_range){address, address + count * sizeof(u64)};
}

static u64 record_at(const struct malloc_reading *reading, const struct page_table *table, u64 root,
		     u64 address)
{
	u64 page = address >> table->page_bits;
	u64 leaf = malloc_read_word(reading, root + (page >> table->leaf_bits) * sizeof(u64));

	return leaf ? malloc_read_word(reading, leaf + page % leaf_entries(table) * sizeof(u64)) &
			       table->record_mask
		    : 0;
}

/* Returns the range that the entry's record claims, which is empty if there is no such record. */
static struct address_range read_record(const struct malloc_reading *reading,
					const struct page_table *table, u64 entry, u64 *record)
{
	if (!remote_read(reading->memory, entry & table->record_mask, record,
			 table->record_words * sizeof(u64)))
		return (struct address_range){0};
	struct address_range range = table->range_of(record);

	return range.start && range.start < range.end && range.end <= USER_ADDRESS_END
		       ? range
		       : (struct address_range){0};
}

static bool leads_back(const struct malloc_reading *reading, const struct page_table *table,
		       u64 root, u64 entry, struct address_range range)
{
	u64 record = entry & table->record_mask;

	return range.end && record_at(reading, table, root, range.start) == record &&
	       record_at(reading, table, root, range.end - 1) == record;
}

/*
 * Supposes that the global variable at `slot` points to a leaf. A record in that leaf then tells
 * which slot of the root this is. Returns the address of the root, or 0.
 */
static u64 root_by_leaf(const struct malloc_reading *reading, const struct page_table *table,
			u64 slot, u64 leaf)
{
	struct word_cursor entries = {.left = entries_at(leaf, leaf_entries(table))};
	u64 record[SLAB_RECORD_WORDS], previous = 0;

	for (u32 tried = 0; tried < MAX_TRIED_ENTRIES && word_cursor_next(reading, &entries);) {
		if (entries.word == previous)
			continue;
		previous = entries.word;
		tried++;
		struct address_range range = read_record(reading, table, entries.word, record);
		u64 page = range.start >> table->page_bits;
		u64 root = slot - (page >> table->leaf_bits) * sizeof(u64);

		if (entries.address == leaf + page % leaf_entries(table) * sizeof(u64) &&
		    root >= reading->globals.start && root <= slot &&
		    leads_back(reading, table, root, entries.word, range))
			return root;
	}
	return 0;
}

static u64 find_root(const struct malloc_reading *reading, const struct page_table *table)
{
	struct word_cursor globals = {.left = reading->globals};
	u64 root = 0;

	for (u32 tried = 0;
	     !root && tried < MAX_TRIED_LEAVES && word_cursor_next(reading, &globals);) {
		if (globals.word - reading->globals.start <
			    reading->globals.end - reading->globals.start ||
		    !malloc_may_own(reading, globals.word))
			continue;
		tried++;
		root = root_by_leaf(reading, table, globals.address, globals.word);
	}
	return root;
}

/* Entries inside a slab may be stale, so those below `*done` are skipped. */
static void walk_leaf(struct malloc_reading *reading, const struct page_table *table, u64 root,
		      const struct word_cursor *slot, u64 *done)
{
	u64 first_page = (slot->address - root) / sizeof(u64) << table->leaf_bits;
	struct word_cursor entries = {.left = entries_at(slot->word, leaf_entries(table))};
	u64 record[SLAB_RECORD_WORDS];

	while (word_cursor_next(reading, &entries)) {
		u64 address = (first_page + (entries.address - slot->word) / sizeof(u64))
			      << table->page_bits;

		if (address < *done)
			continue;
		struct address_range range = read_record(reading, table, entries.word, record);

		if (range.start != address ||
		    !leads_back(reading, table, root, entries.word, range))
			continue;
		reading->record =
			entries_at(entries.word & table->record_mask, table->record_words);
		table->read_slab(reading, record, table->layout);
		*done = range.end;
	}
}

void page_table_walk(struct malloc_reading *reading, const struct page_table *table)
{
	u64 root = find_root(reading, table), done = 0;
	struct word_cursor slots = {
		.left = entries_at(root,
				   1ULL << (ADDRESS_BITS - table->page_bits - table->leaf_bits))};

	slots.left.end = MIN(slots.left.end, reading->globals.end);
	while (root && word_cursor_next(reading, &slots))
		if (malloc_may_own(reading, slots.word))
			walk_leaf(reading, table, root, &slots, &done);
}
