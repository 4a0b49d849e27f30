/*
 * Tracks the sampled pages of one address space. Fault and mapping events show which stack touched
 * a page, and count it immediately. A later scan of pagemap shows which pages are really present.
 */
#pragma once

#include "tracker/mappings.h"

struct pages;

/* All pages of `parent`, which may be NULL, start out shared with this process. */
struct pages *pages_open(struct allocations *allocations, struct mappings *mappings,
			 struct trace *no_trace, const struct pages *parent);
void pages_close(struct pages *pages);

/* In the next two functions, `trace` is NULL if the overhead limit allowed no stack capture. */
void pages_fault(struct pages *pages, const struct fault_event *event, struct trace *trace);
/* The event must have been through mappings_complete(). */
void pages_apply(struct pages *pages, const struct mapping_event *event, struct trace *trace);

/* The kind of memory of the page at `address`. */
enum memory_kind pages_kind_at(struct pages *pages, u64 address, bool is_anonymous);
/* Call after mappings were read from /proc, to give them the stacks of earlier faults. */
void pages_tell_mappings(struct pages *pages);

struct page_scan {
	const GArray *regions; /* struct region_scan */
	/*
	 * Anonymous page frames that processes related by fork have already counted in this scan: a
	 * table of u64.
	 */
	struct table *claimed;
	const struct pages *parent; /* if the parent has been scanned along with it */
	bool is_baseline;           /* the pages found are from before attach */
	u64 now_ns;
};

/* Estimates of resident bytes, by kind. */
struct page_tally {
	s64 bytes[MEMORY_KIND_COUNT];
	s64 anonymous_bytes, trimmable_bytes; /* subsets of `bytes` */
};

/*
 * Adds the start address of each 2 MiB region that a scan must cover, plus one, to a table of u64.
 */
void pages_list_regions(const struct pages *pages, struct table *starts);
/* Sums all pages, old and new, and corrects the allocation table. */
struct page_tally pages_scan(struct pages *pages, const struct page_scan *scan);
/* The bytes by which events have changed the allocation table since the last scan. */
s64 pages_unscanned_bytes(const struct pages *pages, enum memory_kind kind);
/*
 * Whether the next scan must cover the whole address space, because a call populated too many pages
 * to list.
 */
bool pages_want_survey(const struct pages *pages);
void pages_mark_traces(const struct pages *pages);
