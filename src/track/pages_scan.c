/* Checks the records of sampled pages against pagemap. */
#include "inspect/glibc_arenas.h"
#include "track/pages_private.h"

#define REGION_PAGES (REGION_BYTES / PAGE_BYTES)

struct scanner {
	struct pages *pages;
	const struct page_scan *scan;
	struct page_tally *tally;
};

static int compare_with_range(const void *element, const void *key)
{
	const struct address_range *range = element;
	u64 address = *(const u64 *)key;

	return range->end <= address ? -1 : range->start > address;
}

static bool is_within(const GArray *ranges, u64 address)
{
	return ranges &&
	       g_array_binary_search((GArray *)ranges, &address, compare_with_range, NULL);
}

/* Whether this process is the one to count an anonymous page. Parents are asked first. */
static bool claim(const struct page_scan *scan, const struct slot *slot, u64 entry)
{
	bool is_first = true;

	if (entry & PAGEMAP_EXCLUSIVE)
		return true;
	if (!pagemap_frame(entry))
		return slot->state == SLOT_TOUCHED || slot->state == SLOT_OLD ||
		       (scan->is_baseline && !scan->parent);
	table_put(scan->claimed, pagemap_frame(entry), &is_first);
	return is_first;
}

/*
 * A page that was shared no longer is. Returns who made the copy, or NULL if there is none, since
 * the parent has merely let go of the page.
 */
static struct trace *find_copier(const struct scanner *scanner, const struct region *region,
				 const struct slot *slot, u64 address)
{
	const struct pages *parent = scanner->scan->parent;
	struct region *theirs = parent ? pages_find_region(parent, address) : NULL;
	const struct slot *their_slot = theirs ? slot_of(theirs, address) : NULL;

	if (!their_slot || their_slot->state == SLOT_ABSENT)
		return parent ? NULL : slot->trace;
	if (slot->trace)
		return slot->trace;
	if (their_slot->state != SLOT_TOUCHED && their_slot->trace)
		return their_slot->trace;
	return region->copy_trace ?: theirs->copy_trace ?: scanner->pages->no_trace;
}

static void scan_slot(const struct scanner *scanner, struct region *region, u64 address, u64 entry)
{
	const struct page_scan *scan = scanner->scan;
	struct pages *pages = scanner->pages;
	struct slot *slot = slot_of(region, address);
	bool is_anonymous = !(entry & PAGEMAP_NOT_ANONYMOUS),
	     is_there = frames_is_memory(scan->frames, entry);

	if (!is_there || (is_anonymous && !claim(scan, slot, entry))) {
		pages_count(pages, slot, NULL, MEMORY_PLAIN, 0, scan->now_ns);
		*slot = (struct slot){.state = is_there ? SLOT_SHARED : SLOT_ABSENT};
		return;
	}
	enum memory_kind kind = pages_kind_at(pages, address, is_anonymous);
	u32 sharers = kind == MEMORY_SHARED ? frames_sharers(scan->frames, entry) : 1;
	struct trace *owner = NULL;

	slot->is_file = kind == MEMORY_FILE;
	if (scan->is_baseline) {
		*slot = (struct slot){.state = SLOT_OLD, .is_file = slot->is_file};
	} else if (slot->state == SLOT_SHARED) {
		owner = is_anonymous ? find_copier(scanner, region, slot, address) : NULL;
		kind = owner ? MEMORY_COPY_ON_WRITE : kind;
	} else if (slot->state != SLOT_OLD) {
		slot->is_inferred |= !slot->trace;
		owner = slot->trace = slot->trace ?: pages_infer_toucher(pages, region, address);
		slot->state = SLOT_TOUCHED;
	}
	bool is_trimmable = is_within(scan->trimmable, address);

	if (is_anonymous && kind != MEMORY_COPY_ON_WRITE &&
	    (is_trimmable || is_within(scan->untrimmable, address)))
		kind = MEMORY_HEAP_FREED;
	scanner->tally->bytes[kind] += (s64)CHUNK_BYTES / sharers;
	scanner->tally->anonymous_bytes += is_anonymous ? (s64)CHUNK_BYTES : 0;
	scanner->tally->trimmable_bytes += is_trimmable ? (s64)CHUNK_BYTES : 0;
	pages_count(pages, slot, owner, kind, sharers, scan->now_ns);
}

/* Sets `is_empty` if no sampled page is there. */
static bool scan_region(const struct scanner *scanner, const struct region_entry *entry,
			bool *is_empty)
{
	u64 start = region_start(entry), entries[REGION_PAGES];

	if (!pagemap_read(scanner->scan->pagemap_fd, start, entries, REGION_PAGES))
		return false;
	*is_empty = true;
	for (u64 chunk = start; chunk < start + REGION_BYTES; chunk += CHUNK_BYTES) {
		u64 address = sampled_page(chunk);

		scan_slot(scanner, entry->region, address, entries[(address - start) / PAGE_BYTES]);
		*is_empty &= slot_of(entry->region, address)->state == SLOT_ABSENT;
	}
	return true;
}

static void add_regions(u64 start, u64 end, void *pages)
{
	for (u64 first = start & ~(REGION_BYTES - 1); first < end; first += REGION_BYTES)
		pages_make_region(pages, first);
}

static void survey(struct pages *pages, const struct page_scan *scan)
{
	/* CUDA reserves terabytes that nothing may touch. */
	array_for_each(const struct proc_mapping, mapping, scan->survey->mappings)
		if ((mapping->readable || mapping->writable) && !(mapping->start >> 56))
			pagemap_each_populated(scan->pagemap_fd, mapping->start, mapping->end,
					       add_regions, pages);
	pages->wants_survey = false;
}

bool pages_scan(struct pages *pages, const struct page_scan *scan, struct page_tally *out)
{
	struct scanner scanner = {pages, scan, out};
	g_autoptr(GArray) unused = array_new(u64);
	bool alive = true, is_empty = false;

	*out = (struct page_tally){0};
	if (scan->survey)
		survey(pages, scan);
	ledger_begin_batch(pages->ledger);
	table_for_each(const struct region_entry, entry, &pages->regions) {
		if (!(alive = scan_region(&scanner, entry, &is_empty)))
			break;
		/* An empty region has one scan's grace: its first fault may still be under way. */
		if (is_empty && entry->region->was_empty)
			g_array_append_val(unused, entry->key);
		entry->region->was_empty = is_empty;
	}
	ledger_end_batch(pages->ledger, scan->now_ns);
	if (alive)
		memset(pages->unscanned_bytes, 0, sizeof(pages->unscanned_bytes));
	array_for_each(const u64, key, unused) {
		struct region_entry *entry = table_find(&pages->regions, *key);

		g_free(entry->region);
		table_remove(&pages->regions, entry);
	}
	return alive;
}
