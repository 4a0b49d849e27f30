/* One address space: what each range is for, and who has mapped what since attach. */
#pragma once

#include "track/ledger.h"
#include "track/memory_kind.h"

struct mapping {
	u64 start, end;
	enum memory_kind kind;
	struct trace *trace; /* NULL if it is from before attach, or its call was not sampled */
	struct trace *touch_trace; /* of the newest fault in it, or NULL */
	u64 time_ns;
	u32 interval_bytes;
};

struct mappings;

/* With a `ledger`, it keeps the mmap layer there. A forked child starts with its parent's ranges.
 */
struct mappings *mappings_open(struct ledger *ledger, const struct mappings *parent);
void mappings_close(struct mappings *mappings);

/*
 * Drops what is no longer mapped and adds what no event told of. `after_gap` also checks that young
 * ranges have not given way to others.
 */
void mappings_synchronise(struct mappings *mappings, const struct kind_hints *hints,
			  bool after_gap);
/* Whether calls are seen only in windows from now on. */
void mappings_set_windowed(struct mappings *mappings, bool windowed);
bool mappings_are_windowed(const struct mappings *mappings);
/* The ranges that were made from `since_ns` on stay, but are nobody's. */
void mappings_disown(struct mappings *mappings, u64 since_ns);

/* Makes the event say which range came or went, where BPF could not. False if none did. */
bool mappings_complete(struct mappings *mappings, pid_t pid, struct mapping_event *event);
/* `trace` is NULL if the call was not sampled. */
void mappings_apply(struct mappings *mappings, const struct mapping_event *event,
		    struct trace *trace);

/* NULL if nothing is known to be there. */
const struct mapping *mappings_find(struct mappings *mappings, u64 address);
void mappings_note_touch(struct mappings *mappings, u64 address, struct trace *trace);
