/* The verdict on one quantity, which outlasts its pauses and remembers its cycles. */
#pragma once

#include "diagnose/thresholds.h"
#include "model/rise_test.h"

/* A history and the verdict on it. All zeros is an empty one. */
struct trend {
	struct history history;
	bool rising;
	struct climb climb; /* the present one while `rising`, else the last */

	/* While it is rising: the lowest base of its climbs, and when it became a verdict. */
	double base_bytes, since_s;

	struct climb given_back; /* the last climb that was undone: its like is a cycle */
	double crest_bytes;      /* the highest floor since `climb` began */
	double suspected_s;      /* since when some window has passed; 0 if none does */
	double next_check_s;
};

/* Adds a sample and revises the verdict. A rise of less than `least_bytes` is not judged. */
void trend_add(struct trend *trend, double time_s, double floor_bytes, double high_bytes,
	       double least_bytes);
void trend_clear(struct trend *trend);
/* By how much the floor of one that is rising has risen. The top of a swing does not count. */
double trend_gain_bytes(const struct trend *trend);

/*
 * Whether the floor of `whole` rose along with a climb of one of its parts. If not, the part only
 * took the place of other memory. Less is asked of a climb that was `confirmed` before.
 */
bool climb_shows_in(const struct climb *climb, const struct history *whole, bool confirmed);
