/*
 * Decides whether one quantity keeps rising. The verdict lasts through pauses in the growth, and
 * repeated filling and emptying does not count as a rise.
 */
#pragma once

#include "diagnose/thresholds.h"
#include "model/rise_test.h"

/* Growth whose memory was freed again. */
struct cycle {
	double top_bytes, period_s;
};

/* A history and the verdict on it. A zeroed struct is an empty trend. */
struct trend {
	struct history history;
	bool rising;
	struct climb climb; /* the current period of growth while `rising`, else the last one */

	/*
	 * While `rising`: the lowest size from which the growth started, and when it became a
	 * verdict.
	 */
	double base_bytes, since_s;

	/*
	 * The last growth whose memory was freed again; similar growth is then taken for a cycle.
	 */
	struct cycle given_back;
	double crest_bytes; /* the highest that the minimum has been since `climb` began */
	/* Since when some period has passed the test for growth; 0 if none does. */
	double suspected_s;
	double next_check_s;
};

/* Adds a reading and revises the verdict. Growth of less than `least_bytes` is ignored. */
void trend_add(struct trend *trend, double time_s, double floor_bytes, double high_bytes,
	       double least_bytes);
void trend_clear(struct trend *trend);
/* How many bytes the minimum of a rising trend has gained. Short peaks do not count. */
double trend_gain_bytes(const struct trend *trend);

/*
 * Whether the minimum of `whole` rose along with `climb`, the growth of one of its parts. If not,
 * the part only replaced other memory. The test is less strict for growth that was `confirmed`
 * before.
 */
bool climb_shows_in(const struct climb *climb, const struct history *whole, bool confirmed);
