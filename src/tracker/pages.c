/* Updates the records of sampled pages from page faults and mapping calls, between two scans. */
#include <sys/mman.h>

#include "tracker/pages_private.h"

/*
 * A larger populated range may be mostly unmapped, so it is left to a survey: a scan of the whole
 * address space.
 */
#define MAX_MARKED_BYTES (64 * GIB)

struct region *pages_find_region(const struct pages *pages, u64 address)
{
	struct region_entry *entry = table_find(&pages->regions, (address >> REGION_BITS) + 1);

	return entry ? entry->region : NULL;
}

struct region *pages_make_region(struct pages *pages, u64 address)
{
	struct region_entry *entry = table_put(&pages->regions, (address >> REGION_BITS) + 1, NULL);

	if (!entry->region)
		entry->region = g_new0(struct region, 1);
	return entry->region;
}

static void inherit(struct pages *pages, const struct pages *parent)
{
	table_for_each(const struct region_entry, entry, &parent->regions) {
		struct region *region = pages_make_region(pages, region_start(entry));

		for (u32 i = 0; i < REGION_SLOTS; i++) {
			const struct slot *slot = &entry->region->slots[i];

			/*
			 * Mark every sampled page as shared, even one that no scan has found yet,
			 * as in a huge page.
			 */
			region->slots[i] =
				(struct slot){.state = SLOT_SHARED, .is_file = slot->is_file};
		}
	}
}

struct pages *pages_open(struct allocations *allocations, struct mappings *mappings,
			 struct trace *no_trace, const struct pages *parent)
{
	struct pages *pages = g_new0(struct pages, 1);

	*pages = (struct pages){.regions = TABLE_OF(struct region_entry),
				.allocations = allocations,
				.mappings = mappings,
				.no_trace = no_trace};
	if (parent)
		inherit(pages, parent);
	return pages;
}

void pages_close(struct pages *pages)
{
	if (!pages)
		return;
	table_for_each(const struct region_entry, entry, &pages->regions)
		g_free(entry->region);
	table_clear(&pages->regions);
	g_free(pages);
}

enum memory_kind pages_kind_at(struct pages *pages, u64 address, bool is_anonymous)
{
	const struct mapping *mapping = mappings_find(pages->mappings, address);
	enum memory_kind kind = mapping ? mapping->kind : MEMORY_OWN_MAPPING;
	bool is_backed = kind == MEMORY_FILE || kind == MEMORY_SHARED;

	if (is_anonymous)
		return is_backed ? MEMORY_OWN_MAPPING : kind;
	return is_backed ? kind : MEMORY_FILE;
}

static struct amount chunk_amount(u32 sharers, int sign)
{
	s64 bytes = (s64)CHUNK_BYTES / sharers;

	/* This variance assumes scattered pages. The error for contiguous pages is much smaller. */
	return (struct amount){sign * bytes, sign * bytes * 1000 / (s64)PAGE_BYTES,
			       (double)(sign * bytes * bytes)};
}

static void change(struct pages *pages, u32 holding, struct amount amount, u64 time_ns)
{
	pages->unscanned_bytes[allocations_owner(pages->allocations, holding)->kind] +=
		amount.bytes;
	allocations_change(pages->allocations, holding, amount, time_ns);
}

void pages_count(struct pages *pages, struct slot *slot, struct trace *trace, enum memory_kind kind,
		 u32 sharers, u64 time_ns)
{
	struct owner owner = {trace, LAYER_PAGES, kind, .device = UNKNOWN};
	u32 holding = trace ? allocations_holding(pages->allocations, &owner) : NO_HOLDING;

	if (holding == slot->holding && sharers == slot->sharers)
		return;
	if (slot->holding)
		change(pages, slot->holding, chunk_amount(slot->sharers, -1), time_ns);
	if (holding)
		change(pages, holding, chunk_amount(sharers, 1), time_ns);
	slot->holding = holding;
	slot->sharers = sharers;
}

/*
 * Ignores faults in other mappings, or the line that faults most would be blamed for the pages of
 * all other lines.
 */
struct trace *pages_infer_toucher(struct pages *pages, const struct region *region, u64 address)
{
	const struct mapping *mapping = mappings_find(pages->mappings, address);

	if (!mapping)
		return region->touch_trace ?: pages->no_trace;
	if (!mapping->touch_trace)
		return mapping->trace ?: pages->no_trace;
	return region->touch_trace ?: mapping->touch_trace;
}

/* Clears the inferred stacks of a region whose huge page was removed by a call that we missed. */
static void forget_inferences(struct region *region)
{
	for (u32 i = 0; i < REGION_SLOTS; i++)
		if (region->slots[i].is_inferred)
			region->slots[i].trace = NULL;
}

/*
 * Whether a fault only brings back a known page. A page that was swapped out, or hidden by NUMA
 * balancing, faults as if it were new, but no call has unmapped it. While mapping calls are not
 * traced, one may have unmapped it, so a page first touched since attach is then treated as new.
 */
static bool is_returning(const struct slot *slot, bool misses_calls)
{
	return !slot->is_file &&
	       (slot->state == SLOT_OLD || (slot->state == SLOT_TOUCHED && !misses_calls));
}

void pages_fault(struct pages *pages, const struct fault_event *event, struct trace *trace)
{
	struct region *region = pages_make_region(pages, event->address);
	struct slot *slot = slot_of(region, event->address);
	bool writes = event->event.flags & FLAG_WRITE,
	     was_present = event->event.flags & FLAG_PRESENT;

	bool misses_calls = mappings_are_windowed(pages->mappings);

	region->was_empty = false;
	if (!was_present && sampled_page(event->address) == (event->address & ~(PAGE_BYTES - 1)) &&
	    is_returning(slot, misses_calls))
		return;
	struct trace **newest = was_present ? &region->copy_trace : &region->touch_trace;

	if (trace && !was_present) {
		mappings_note_touch(pages->mappings, event->address, trace);
		region->touch_address = event->address;
		if (misses_calls && event->address % REGION_BYTES < PAGE_BYTES &&
		    region->slots[0].state == SLOT_TOUCHED)
			forget_inferences(region);
	}
	*newest = trace ?: *newest;
	if (!trace)
		trace = was_present ? *newest ?: pages->no_trace
				    : pages_infer_toucher(pages, region, event->address);
	if (sampled_page(event->address) != (event->address & ~(PAGE_BYTES - 1)))
		return;
	if (was_present && slot->state >= SLOT_TOUCHED && !slot->is_file) {
		/*
		 * A write after a fork. The page stays attributed to the stack that first touched
		 * it.
		 */
		if (slot->state != SLOT_TOUCHED)
			slot->trace = trace;
		return;
	}
	const struct mapping *mapping = mappings_find(pages->mappings, event->address);
	enum memory_kind kind = mapping ? mapping->kind : MEMORY_OWN_MAPPING;

	slot->trace = trace;
	slot->state = writes ? SLOT_TOUCHED : SLOT_READ;
	slot->is_file = kind == MEMORY_FILE && !was_present;
	slot->is_inferred = false;
	bool is_own = writes && kind != MEMORY_FILE && (mapping || !misses_calls);
	/*
	 * Count the page now only if it is known to be private. The next scan decides for the other
	 * pages.
	 */
	pages_count(pages, slot, is_own ? trace : NULL, kind, 1, event->time_ns);
}

void pages_tell_mappings(struct pages *pages)
{
	table_for_each(const struct region_entry, entry, &pages->regions) {
		struct region *region = entry->region;

		if (region->touch_address && region->touch_trace)
			mappings_note_touch(pages->mappings, region->touch_address,
					    region->touch_trace);
		region->touch_address = 0;
	}
}

typedef void slot_visitor(struct pages *pages, struct slot *slot, u64 address, void *context);

static void each_slot_in(struct pages *pages, struct region *region, u64 first, u64 start, u64 end,
			 slot_visitor *visit, void *context)
{
	u64 last = MIN(first + REGION_BYTES, end);

	for (u64 chunk = MAX(first, start & ~(CHUNK_BYTES - 1)); region && chunk < last;
	     chunk += CHUNK_BYTES) {
		u64 address = sampled_page(chunk);

		if (address >= start && address < end)
			visit(pages, slot_of(region, address), address, context);
	}
}

/* The visitor must not add regions. */
static void each_slot(struct pages *pages, u64 start, u64 end, slot_visitor *visit, void *context)
{
	if ((end - start) / REGION_BYTES > pages->regions.capacity) {
		table_for_each(const struct region_entry, entry, &pages->regions)
			each_slot_in(pages, entry->region, region_start(entry), start, end, visit,
				     context);
		return;
	}
	for (u64 first = start & ~(REGION_BYTES - 1); first < end; first += REGION_BYTES)
		each_slot_in(pages, pages_find_region(pages, first), first, start, end, visit,
			     context);
}

static void clear_slot(struct pages *pages, struct slot *slot, u64 address G_GNUC_UNUSED,
		       void *context G_GNUC_UNUSED)
{
	pages_count(pages, slot, NULL, MEMORY_PLAIN, 0, 0);
	*slot = (struct slot){0};
}

/*
 * Also clears the regions' latest stacks. Under load the next faults here may have no stack, and
 * must not be attributed to the stack of the old pages.
 */
static void clear_range(struct pages *pages, u64 start, u64 end)
{
	each_slot(pages, start, end, clear_slot, NULL);
	if (end - start > MAX_MARKED_BYTES)
		return;
	for (u64 middle = start + REGION_BYTES / 2; middle < end; middle += REGION_BYTES) {
		struct region *region = pages_find_region(pages, middle);

		if (region)
			region->touch_trace = region->copy_trace = NULL;
	}
}

static void mark_slot(struct pages *pages G_GNUC_UNUSED, struct slot *slot,
		      u64 address G_GNUC_UNUSED, void *trace)
{
	if (slot->state <= SLOT_READ) {
		slot->state = SLOT_TOUCHED;
		slot->trace = trace;
	}
}

static void populate(struct pages *pages, u64 start, u64 end, struct trace *trace)
{
	if (end - start > MAX_MARKED_BYTES) {
		pages->wants_survey = true;
		return;
	}
	for (u64 first = start & ~(REGION_BYTES - 1); first < end; first += REGION_BYTES)
		pages_make_region(pages, first);
	each_slot(pages, start, end, mark_slot, trace ? trace : pages->no_trace);
}

/*
 * Moves the records after mremap(). Different pages are sampled at the new addresses, so each takes
 * the record of the sampled page in its source chunk. That is accurate because large blocks are
 * touched in contiguous runs.
 */
static void move(struct pages *pages, const struct mapping_event *event)
{
	u64 size = MIN(event->size_bytes, event->old_size_bytes);
	u64 shift = event->address - event->old_address;

	for (u64 chunk = event->address & ~(CHUNK_BYTES - 1); chunk < event->address + size;
	     chunk += CHUNK_BYTES) {
		u64 to = sampled_page(chunk), from = to - shift;
		struct region *source =
			to - event->address < size ? pages_find_region(pages, from) : NULL;

		if (!source)
			continue;
		/* At either end of the range, the sampled page may be in another mapping. */
		if (sampled_page(from) < event->old_address)
			from += CHUNK_BYTES;
		else if (sampled_page(from) >= event->old_address + size)
			from -= CHUNK_BYTES;
		source = pages_find_region(pages, from) ?: source;

		struct slot record = *slot_of(source, from);
		struct region *region = pages_make_region(pages, to);
		struct slot *slot = slot_of(region, to);

		region->touch_trace = region->touch_trace ?: source->touch_trace;
		*slot = (struct slot){
			.trace = record.trace, .state = record.state, .is_file = record.is_file};
		if (record.holding) {
			struct owner owner = *allocations_owner(pages->allocations, record.holding);

			pages_count(pages, slot, owner.trace, owner.kind, record.sharers,
				    event->time_ns);
		}
	}
}

static void remap(struct pages *pages, const struct mapping_event *event)
{
	u64 old_end = event->old_address + event->old_size_bytes;

	if (event->address == event->old_address) {
		if (event->size_bytes < event->old_size_bytes)
			each_slot(pages, event->address + event->size_bytes, old_end, clear_slot,
				  NULL);
		return;
	}
	each_slot(pages, event->address, event->address + event->size_bytes, clear_slot, NULL);
	if (event->old_size_bytes <= 16 * MAX_MARKED_BYTES)
		move(pages, event);
	each_slot(pages, event->old_address, old_end, clear_slot, NULL);
}

void pages_apply(struct pages *pages, const struct mapping_event *event, struct trace *trace)
{
	u64 start = event->address, end = start + event->size_bytes;

	if (event->call == CALL_MREMAP)
		remap(pages, event);
	else if (event->call != CALL_POPULATE)
		clear_range(pages, start, end);
	if (event->call == CALL_POPULATE ||
	    (event->call == CALL_MMAP && event->flags & (MAP_POPULATE | MAP_LOCKED)))
		populate(pages, start, end, trace);
}

s64 pages_unscanned_bytes(const struct pages *pages, enum memory_kind kind)
{
	return pages->unscanned_bytes[kind];
}

bool pages_want_survey(const struct pages *pages)
{
	return pages->wants_survey;
}

void pages_mark_traces(const struct pages *pages)
{
	table_for_each(const struct region_entry, entry, &pages->regions) {
		trace_mark(entry->region->touch_trace);
		trace_mark(entry->region->copy_trace);
		for (u32 i = 0; i < REGION_SLOTS; i++)
			trace_mark(entry->region->slots[i].trace);
	}
}
