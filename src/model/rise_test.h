/*
 * The rise test decides whether a quantity is growing. It uses only floors, so temporary
 * allocations of any size do not affect it. Here a *window* is a period of history that ends now.
 * It is cut into slices, and the floor of a slice is the minimum since that slice began. The slopes
 * between all pairs of floors give a rate and its lower bounds, as in the Theil-Sen estimator.
 */
#pragma once

#include "model/history.h"

#define SLICES 6

/* A *climb* is a sustained rise in the minimum of a quantity over one period of its history. */
struct climb {
	double from_s, to_s;
	/* The minimum in the first and the last slice of the period, less any one-off burst. */
	double base_bytes, top_bytes;
	double bytes_per_s;     /* 0 if no sustained rise was found */
	double longest_pause_s; /* the longest pause after which the rise resumed */
	bool noisy;             /* see history_is_noisy() */
};

/* Whether the minimum has risen evenly by `least_bytes` since `from_s`, and is still rising. */
bool climb_find(const struct history *history, double from_s, double least_bytes,
		struct climb *climb);
/*
 * Returns the length of the current pause in growth, if it is long enough to end `climb`; else 0.
 */
double climb_stopped_for_s(const struct climb *climb, const struct history *history);
/* The length of the next, shorter period of history to test; 0 after the shortest. */
double climb_next_window_s(double window_s, double shortest_s);
/*
 * Detects growth early. Returns the longest period in which the minimum rose evenly by
 * LEAST_RECENT_RISE_BYTES or more. If there is none, returns the last `shortest_s` with a rate of
 * 0.
 */
struct climb climb_find_early(const struct history *history, double shortest_s);

/*
 * The median slope since `from_s`, if the minimum rose in several steps; or 0. This test is too
 * weak for a verdict. It only shows whether a quantity rises together with another that is known to
 * grow.
 */
double history_steady_rate(const struct history *history, double from_s);
/* Whether history_steady_rate() is positive, and accounts for at least `least_rise` bytes. */
bool rose_in_steps(const struct history *history, double from_s, double least_rise);
/* Whether any rise of the minimum since `from_s` is small enough to be noise. */
bool history_is_level(const struct history *history, double from_s);
/* Whether the minimum fluctuates so much that a rise of `rise_bytes` could be chance. */
bool history_is_noisy(const struct history *history, double from_s, double rise_bytes);
/*
 * Whether `bytes` exceeds the minimum of every slice of the period just before `from_s`. That
 * period is as long as the time since `from_s`.
 */
bool above_earlier_floors(const struct history *history, double from_s, double bytes);
/* Since when the minimum has stayed within `slack_bytes` of `level_bytes`, or above it. */
double level_since_s(const struct history *history, double level_bytes, double slack_bytes);
