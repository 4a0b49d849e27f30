/* The records of sampled pages, shared by the code that takes events and the code that scans. */
#pragma once

#include "tracker/pages.h"

enum slot_state {
	SLOT_ABSENT,
	SLOT_READ,    /* touched since attach, but it may be only the page of zeros */
	SLOT_TOUCHED, /* brought in since attach */
	SLOT_OLD,     /* there at attach */
	SLOT_SHARED,  /* a relative's frame, until one of the two writes to it */
};

/* One sampled page. */
struct slot {
	struct trace *trace; /* who touched it; in an old or shared one, who wrote to it last */
	u32 holding;         /* where it is counted, or NO_HOLDING */
	u16 sharers;         /* it is counted as a chunk divided by this */
	u8 state;
	bool is_file : 1;     /* so that a write makes a private copy */
	bool is_inferred : 1; /* no fault of its own was seen */
};

struct region {
	/* The newest faults here. They stand for pages without a record of their own. */
	struct trace *touch_trace, *copy_trace;
	u64 touch_address;
	struct slot slots[REGION_SLOTS];
	bool was_empty; /* at the last scan, and no fault has come since */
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
/* Who probably touched a page whose fault had no stack, went unseen, or never was. */
struct trace *pages_infer_toucher(struct pages *pages, const struct region *region, u64 address);
/* Moves a slot's bytes to the holding of `trace` and `kind`, or with no trace, out of the ledger.
 */
void pages_count(struct pages *pages, struct slot *slot, struct trace *trace, enum memory_kind kind,
		 u32 sharers, u64 time_ns);
