/*
 * The sampled pages of one address space. Events say who touched them and count them at once;
 * a scan of pagemap then says which of them are really there.
 */
#pragma once

#include "tracker/mappings.h"

struct pages;

/* Everything that `parent`, which may be NULL, has is shared with this process. */
struct pages *pages_open(struct allocations *allocations, struct mappings *mappings,
			 struct trace *no_trace, const struct pages *parent);
void pages_close(struct pages *pages);

/* For each of these, `trace` is NULL if the budget allowed no stack. */
void pages_fault(struct pages *pages, const struct fault_event *event, struct trace *trace);
/* For a completed event. */
void pages_apply(struct pages *pages, const struct mapping_event *event, struct trace *trace);

/* What a page at that address is for. */
enum memory_kind pages_kind_at(struct pages *pages, u64 address, bool is_anonymous);
/* After mappings have been read from /proc: tells them of the faults that came before. */
void pages_tell_mappings(struct pages *pages);

struct page_scan {
	const GArray *regions; /* struct region_scan */
	/* Anonymous frames that relatives have counted in this round, as a table of u64. */
	struct table *claimed;
	const struct pages *parent; /* if it has been scanned in this round */
	bool is_baseline;           /* what is there is from before attach */
	u64 now_ns;
};

/* Estimates of resident bytes, by kind. */
struct page_tally {
	s64 bytes[MEMORY_KIND_COUNT];
	s64 anonymous_bytes, trimmable_bytes; /* parts of those */
};

/* Adds the start of each region that a scan must cover, plus one, to a table of u64. */
void pages_list_regions(const struct pages *pages, struct table *starts);
/* Tallies all pages, old and new, and corrects the ledger. */
struct page_tally pages_scan(struct pages *pages, const struct page_scan *scan);
/* By how much events have changed the ledger since the last scan. */
s64 pages_unscanned_bytes(const struct pages *pages, enum memory_kind kind);
/* Whether the next scan must look everywhere, since a call brought in too many pages to list. */
bool pages_want_survey(const struct pages *pages);
void pages_mark_traces(const struct pages *pages);
