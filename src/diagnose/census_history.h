/* What censuses have said of one process lately: its holders, and the sizes of its parts. */
#pragma once

#include "diagnose/thresholds.h"
#include "model/snapshot.h"

/* All zeros is an empty one. */
struct census_history {
	struct snapshot *known; /* has the holders that were measured; or NULL */
	GArray *spans;          /* for each of those, since when and until when it was listed */
	struct census censuses[LOGGED_CENSUSES]; /* the oldest first */
	u32 census_count;
	double unweighed_s;   /* since when some holder has been listed but not measured; or 0 */
	bool awaits_weighing; /* and no census has ended since, so the next one should measure it */
};

void census_history_clear(struct census_history *census_history);

/*
 * A verdict outlasts its growth by some seconds, and a container that has become full is no longer
 * listed. So this also puts the holders that were measured a moment ago back into the sample.
 */
void census_history_observe(struct census_history *census_history, pid_t pid,
			    struct snapshot *sample);

/* How some parts of the censuses since a time have changed together. */
struct part_change {
	u32 census_count; /* 0 if there are too few, or they are too close */
	double bytes_per_s;
	double unexplained_per_s; /* what the censuses could give to no part, and so may be off by
				   */
	bool is_steady;           /* each census had its share of the gain */
};

/* `parts` has a bit for each enum census_part. */
struct part_change census_history_change(const struct census_history *census_history, u32 parts,
					 double from_s);
