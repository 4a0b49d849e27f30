/* The records of sampled pages, shared by pages.c (events) and pages_scan.c (scans). */
#pragma once

#include "tracker/pages.h"

enum slot_state {
	SLOT_ABSENT,
	SLOT_READ,    /* read since attach, so it may map only the shared zero page */
	SLOT_TOUCHED, /* faulted in since attach */
	SLOT_OLD,     /* already present at attach */
	SLOT_SHARED,  /* shared with a related process until one of them writes to it */
};

/* One sampled page. */
struct slot {
	/* The stack that first touched it; for an old or shared page, the last writer. */
	struct trace *trace;
	u32 holding; /* the per-stack sum that counts this page, or NO_HOLDING */
	u16 sharers; /* the page counts as CHUNK_BYTES / sharers */
	u8 state;
	bool is_file : 1;     /* file-backed, so a write makes a private copy */
	bool is_inferred : 1; /* its stack is a guess, since no fault on this page was seen */
};

struct region {
	/* The stacks of the newest faults in this region, used for pages that have no stack. */
	struct trace *touch_trace, *copy_trace;
	u64 touch_address;
	struct slot slots[REGION_SLOTS];
	bool was_empty; /* empty at the last scan, with no fault since */
};

struct region_entry {
	u64 key; /* the region's number, plus one */
	struct region *region;
};

struct pages {
	struct table regions;
	struct allocations *allocations;
	struct mappings *mappings;
	struct trace *no_trace;
	bool wants_survey;
	s64 unscanned_bytes[MEMORY_KIND_COUNT];
};

static inline u64 region_start(const struct region_entry *entry)
{
	return (entry->key - 1) << REGION_BITS;
}

static inline struct slot *slot_of(struct region *region, u64 address)
{
	return &region->slots[address % REGION_BYTES / CHUNK_BYTES];
}

struct region *pages_find_region(const struct pages *pages, u64 address);
struct region *pages_make_region(struct pages *pages, u64 address);
/* Guesses which stack touched a page whose fault had no stack, was missed, or never happened. */
struct trace *pages_infer_toucher(struct pages *pages, const struct region *region, u64 address);
/*
 * Moves a sampled page's bytes to the sum for `trace` and `kind`. If `trace` is NULL, removes them
 * from the allocation table.
 */
void pages_count(struct pages *pages, struct slot *slot, struct trace *trace, enum memory_kind kind,
		 u32 sharers, u64 time_ns);
