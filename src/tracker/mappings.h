/* The mappings of one address space: each range's kind, and which stack mapped it since attach. */
#pragma once

#include "tracker/allocations.h"

struct mapping {
	u64 start, end;
	enum memory_kind kind;
	struct trace *trace; /* NULL if it is from before attach, or its call was not sampled */
	struct trace *touch_trace; /* the stack of the newest page fault in it, or NULL */
	u64 time_ns;
	u32 interval_bytes;
};

struct mappings;

/*
 * Maintains the mmap layer in `allocations`, unless that is NULL. A child starts with its parent's
 * ranges.
 */
struct mappings *mappings_open(struct allocations *allocations, const struct mappings *parent);
void mappings_close(struct mappings *mappings);

/*
 * These three functions apply changes read from /proc, for which no call was seen. A
 * `program_break` of 0 means unknown.
 */
void mappings_drop(struct mappings *mappings, u64 start, u64 end);
void mappings_add_seen(struct mappings *mappings, const struct range_fact *seen, u64 time_ns);
void mappings_set_break(struct mappings *mappings, u64 program_break, u64 time_ns);
/* Sets whether mapping calls are traced only during brief windows. */
void mappings_set_windowed(struct mappings *mappings, bool windowed);
bool mappings_are_windowed(const struct mappings *mappings);
/* Keeps the ranges that were created from `since_ns` on, but attributes them to no stack. */
void mappings_disown(struct mappings *mappings, u64 since_ns);

/*
 * Fills in the range that the event mapped or unmapped, where BPF could not. Returns false if no
 * range changed.
 */
bool mappings_complete(struct mappings *mappings, struct mapping_event *event);
/* `trace` is NULL if the call was not sampled. */
void mappings_apply(struct mappings *mappings, const struct mapping_event *event,
		    struct trace *trace);

/* The first range that ends after `address`, or NULL. */
const struct mapping *mappings_first_after(const struct mappings *mappings, u64 address);
/* NULL if nothing is known to be there. */
const struct mapping *mappings_find(struct mappings *mappings, u64 address);
void mappings_note_touch(struct mappings *mappings, u64 address, struct trace *trace);
void mappings_mark_traces(const struct mappings *mappings);
