/*
 * The recent censuses of one process: its holders, and the size of each category (enum
 * census_part).
 */
#pragma once

#include "diagnose/thresholds.h"
#include "model/snapshot.h"

struct census_log {
	struct census censuses[LOGGED_CENSUSES]; /* the oldest first */
	u32 count;
};

/* A zeroed struct is an empty history. */
struct census_history {
	struct snapshot *known; /* has the holders that were measured; or NULL */
	GArray *last_listed_s;  /* double: when each of those holders was last listed */
	/* Brief censuses tell only free memory from the rest, so they are compared among
	 * themselves. */
	struct census_log complete, brief;
	double unweighed_s; /* since when some holder has been listed but not measured; or 0 */
	/* No census has ended since `unweighed_s`, so the next one should measure that holder. */
	bool awaits_weighing;
};

void census_history_clear(struct census_history *census_history);

/*
 * Records the sample's census and holders. A verdict lasts some seconds longer than its growth, but
 * a container that has become full is no longer listed. So this also puts recently measured holders
 * back into the sample.
 */
void census_history_observe(struct census_history *census_history, pid_t pid,
			    struct snapshot *sample);

/* How the sum of some census categories has changed over the censuses since a given time. */
struct part_change {
	u32 census_count; /* 0 if there are too few censuses, or they are too close in time */
	double bytes_per_s;
	/* Growth that the censuses could assign to no category, which is their possible error. */
	double unexplained_per_s;
	bool is_steady; /* the sum grew between every two censuses */
};

/* `parts` has a bit for each enum census_part. */
struct part_change census_log_change(const struct census_log *log, u32 parts, double from_s);
