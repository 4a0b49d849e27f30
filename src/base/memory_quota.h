/*
 * How much memory we may take. The *room* is what the tightest limit on us, a cgroup's or the
 * machine's, would leave free if we were not there. Our *allowance* is half of that, and what we
 * have not taken of it is *spare*. Our memory is one figure for the whole process, so this is one
 * object too, which any thread may use. Until quota_start() there is no limit.
 */
#pragma once

#include "base/base.h"

/* What is outside our address space is freed by the kernel within this time of our closing it. */
#define FREEING_NS (2 * NS_PER_S)

struct memory_reading {
	s64 headroom_bytes; /* free or reclaimable, under the tightest limit */
	s64 own_bytes;      /* what our process holds and the kernel cannot reclaim */
};

typedef struct memory_reading memory_reader(void *context);

/* What can be left out for want of memory. */
enum omission {
	OMITTED_PROBES,
	OMITTED_UNWIND_TABLES,
	OMITTED_SYMBOLS,
	OMITTED_CENSUS,
	OMITTED_HOLDER_SEARCH,
	OMISSION_COUNT,
};

struct quota {
	s64 room_bytes, own_bytes; /* as they are now */
	s64 allowed_bytes;         /* half of the least room that we expect in the next moments */
	s64 closed_bytes;          /* ours until a moment ago, and perhaps not yet freed */
	u64 due_ns;                /* when it is next worth reading */
	u32 omissions;             /* a bit for each enum omission since the start */
};

void quota_start(memory_reader *read, void *context);
void quota_stop(void);

/* It is read again only once it is due, or if `is_fresh`. */
struct quota quota_read(bool is_fresh);
/*
 * What can still be taken for work that we could do without. It keeps a margin, so that such work
 * stops before anything must be given back. It may be negative.
 */
s64 quota_spare_bytes(void);
/* Whether that much is spare. If not, the omission is noted for the reports. */
bool quota_permits(s64 bytes, enum omission omission);
void quota_note_omission(enum omission omission);
/* For memory that is charged to us outside our address space, such as a BPF map's. */
void quota_count_outside(s64 change_bytes);

/* The arithmetic, apart from the clock and the lock. */
struct room_history {
	s64 least_bytes[2]; /* in the period before this one, and in this one */
	u64 period_began_ns, read_ns;
	double fallen_bytes; /* how far the lesser of those two has fallen, fading with age */
};

/* Takes a reading, and returns the least room to expect before we could give memory back. */
s64 room_history_add(struct room_history *history, s64 room_bytes, u64 now_ns);
