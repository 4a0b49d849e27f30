/* Whether a quantity keeps rising. Only floors count, so temporaries of any size do not. */
#pragma once

#include "diagnose/thresholds.h"
#include "model/history.h"

/* A stretch of time over which the floor rose. */
struct climb {
	double from_s, to_s;
	double base_bytes, top_bytes;
	double bytes_per_s; /* 0 if there is no such climb */
	bool noisy;         /* it swings by more than half of what it gained */
};

/* A history and the verdict on it. All zeros is an empty one. */
struct trend {
	struct history history;
	bool rising;
	struct climb climb; /* the present one while `rising`, else the last */

	struct climb given_back; /* the last climb that was undone: its like is a cycle */
	double crest_bytes;      /* the highest floor since `climb` began */
	double rest_s;           /* how long it lay level before it last resumed */
	double suspected_s;      /* since when some window has passed; 0 if none does */
	double next_check_s;
};

/* Adds a sample and revises the verdict. A rise of less than `least_bytes` is not judged. */
void trend_add(struct trend *trend, double time_s, double floor_bytes, double high_bytes,
	       double least_bytes);
void trend_clear(struct trend *trend);

/*
 * Whether the floor of `whole` rose along with a climb of one of its parts. If not, the part only
 * took the place of other memory. Less is asked of a climb that was `confirmed` before.
 */
bool climb_shows_in(const struct climb *climb, const struct history *whole, bool confirmed);

/* Whether the floor rose from each third of the time since `from_s` to the next, by this in all. */
bool rose_in_steps(const struct history *history, double from_s, double least_rise);

/* Since when the floor has stayed within `slack_bytes` of `level_bytes`, or above it. */
double level_since_s(const struct history *history, double level_bytes, double slack_bytes);
