/* Checks the records of sampled pages against what a scan found. */
#include "tracker/pages_private.h"

struct scanner {
	struct pages *pages;
	const struct page_scan *scan;
	struct page_tally *tally;
};

/*
 * Whether an anonymous page is counted for this process. Parents are scanned first, so they claim
 * the pages that they share.
 */
static bool claim(const struct page_scan *scan, const struct slot *slot, struct page_state page)
{
	bool is_first = true;

	if (page.is_exclusive)
		return true;
	if (!page.frame)
		return slot->state == SLOT_TOUCHED || slot->state == SLOT_OLD ||
		       (scan->is_baseline && !scan->parent);
	table_put(scan->claimed, page.frame, &is_first);
	return is_first;
}

/*
 * For a page that is no longer shared, returns the stack that caused the copy. Returns NULL if
 * there was no copy, because the parent only released the page.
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

static void scan_slot(const struct scanner *scanner, struct region *region, u64 address,
		      struct page_state page)
{
	const struct page_scan *scan = scanner->scan;
	struct pages *pages = scanner->pages;
	struct slot *slot = slot_of(region, address);
	bool is_anonymous = page.is_anonymous;

	if (!page.is_there || (is_anonymous && !claim(scan, slot, page))) {
		pages_count(pages, slot, NULL, MEMORY_PLAIN, 0, scan->now_ns);
		*slot = (struct slot){.state = page.is_there ? SLOT_SHARED : SLOT_ABSENT};
		return;
	}
	enum memory_kind kind = pages_kind_at(pages, address, is_anonymous);
	u32 sharers = kind == MEMORY_SHARED ? MAX((u32)page.sharers, 1) : 1;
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
	if (is_anonymous && kind != MEMORY_COPY_ON_WRITE && page.is_freed)
		kind = MEMORY_HEAP_FREED;
	scanner->tally->bytes[kind] += (s64)CHUNK_BYTES / sharers;
	scanner->tally->anonymous_bytes += is_anonymous ? (s64)CHUNK_BYTES : 0;
	scanner->tally->trimmable_bytes += page.is_trimmable ? (s64)CHUNK_BYTES : 0;
	pages_count(pages, slot, owner, kind, sharers, scan->now_ns);
}

static void scan_region(const struct scanner *scanner, const struct region_scan *found)
{
	struct pages *pages = scanner->pages;
	struct region *region = pages_make_region(pages, found->start);
	bool is_empty = true;

	for (u32 i = 0; i < REGION_SLOTS; i++) {
		scan_slot(scanner, region, sampled_page(found->start + i * CHUNK_BYTES),
			  found->pages[i]);
		is_empty &= region->slots[i].state == SLOT_ABSENT;
	}
	/* An empty region is kept for one more scan: its first fault may still be under way. */
	if (!is_empty || !region->was_empty) {
		region->was_empty = is_empty;
		return;
	}
	table_remove(&pages->regions,
		     table_find(&pages->regions, (found->start >> REGION_BITS) + 1));
	g_free(region);
}

void pages_list_regions(const struct pages *pages, struct table *starts)
{
	table_for_each(const struct region_entry, entry, &pages->regions)
		table_put(starts, region_start(entry) + 1, NULL);
}

struct page_tally pages_scan(struct pages *pages, const struct page_scan *scan)
{
	struct page_tally tally = {0};
	struct scanner scanner = {pages, scan, &tally};

	allocations_begin_batch(pages->allocations);
	array_for_each(const struct region_scan, found, scan->regions)
		scan_region(&scanner, found);
	allocations_end_batch(pages->allocations, scan->now_ns);
	memset(pages->unscanned_bytes, 0, sizeof(pages->unscanned_bytes));
	pages->wants_survey = false;
	return tally;
}
