/*
 * Limits how much memory this tool uses. The *room* is the memory that would be free without this
 * tool under the tightest limit that applies to it, a cgroup's or the machine's. The *quota* is
 * half of the room, and the unused part of the quota is *spare*. There is one quota for the whole
 * process, and any thread may use it. There is no limit until quota_start() is called.
 */
#pragma once

#include "base/base.h"

/* The kernel frees memory outside our address space within this time after we close it. */
#define FREEING_NS (2 * NS_PER_S)

struct memory_reading {
	s64 headroom_bytes; /* free or reclaimable, under the tightest limit */
	s64 own_bytes;      /* what our process holds and the kernel cannot reclaim */
};

typedef struct memory_reading memory_reader(void *context);

/* Features that can be skipped when memory is short. */
enum omission {
	OMITTED_PROBES,
	OMITTED_UNWIND_TABLES,
	OMITTED_SYMBOLS,
	OMITTED_CENSUS,
	OMITTED_HOLDER_SEARCH,
	OMISSION_COUNT,
};

struct quota {
	s64 room_bytes, own_bytes; /* the latest values */
	/* The quota: half of the least memory that we expect to be available soon. */
	s64 allowed_bytes;
	s64 closed_bytes; /* memory that we just closed, and the kernel may not have freed */
	u64 due_ns;       /* when the next reading is due */
	u32 omissions;    /* a bit for each enum omission that has occurred */
};

void quota_start(memory_reader *read, void *context);
void quota_stop(void);

/* Returns the quota. It takes a new reading only if one is due, or if `is_fresh` is set. */
struct quota quota_read(bool is_fresh);
/*
 * Returns how many more bytes optional work may use; the result may be negative. It leaves a
 * margin, so that optional work stops before we have to release memory.
 */
s64 quota_spare_bytes(void);
/* Whether the quota allows `bytes` more. If not, records the skipped feature for the reports. */
bool quota_permits(s64 bytes, enum omission omission);
void quota_note_omission(enum omission omission);
/* Counts memory that is charged to us outside our address space, such as a BPF map. */
void quota_count_outside(s64 change_bytes);

/* Past readings of the memory available to us (the room), from which it is predicted. */
struct room_history {
	s64 least_bytes[2]; /* the minimum room in the previous and the current period */
	u64 period_began_ns, read_ns;
	double fallen_bytes; /* how far the lower of `least_bytes` has fallen; decays over time */
};

/*
 * Adds a reading. Returns the least available memory to expect during the time that we need to
 * release our own.
 */
s64 room_history_add(struct room_history *history, s64 room_bytes, u64 now_ns);
