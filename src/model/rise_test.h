/*
 * The rise test decides whether a quantity is growing. It uses only floors, so temporary
 * allocations of any size do not affect it. Here a *window* is a period of history that ends now.
 * It is cut into slices, and the floor of a slice is the minimum since that slice began. The slopes
 * between all pairs of floors give a rate and its lower bounds, as in the Theil-Sen estimator.
 */
#pragma once

#include "model/history.h"

#define SLICES 6

/* A *climb* is a sustained rise of the minimum (floor) over one period of history. */
struct climb {
	double from_s, to_s;
	double base_bytes, top_bytes; /* at the first and the last slice, less any burst */
	double bytes_per_s;           /* 0 if there is no such climb */
	double longest_pause_s;       /* the longest pause after which the rise resumed */
	bool noisy;                   /* see history_is_noisy() */
};

/* Whether the minimum has risen evenly by `least_bytes` since `from_s`, and is still rising. */
bool climb_find(const struct history *history, double from_s, double least_bytes,
		struct climb *climb);
/* Returns the length of the current pause if it is long enough to end the climb; else 0. */
double climb_stopped_for_s(const struct climb *climb, const struct history *history);
/* The length of the next, shorter period of history to test; 0 after the shortest. */
double climb_next_window_s(double window_s, double shortest_s);
/*
 * The rate in bytes per second of the longest period that passes the test with only
 * LEAST_RECENT_RISE_BYTES of growth required; or 0.
 */
double climb_early_rate(const struct history *history, double shortest_s);

/*
 * The median slope since `from_s`, if the minimum rose in several steps; or 0. This test is too
 * weak for a verdict. It only shows whether one quantity rises together with another that is
 * climbing.
 */
double history_steady_rate(const struct history *history, double from_s);
/* Whether history_steady_rate() is positive, and accounts for at least `least_rise` bytes. */
bool rose_in_steps(const struct history *history, double from_s, double least_rise);
/* Whether any rise of the minimum since `from_s` is small enough to be noise. */
bool history_is_level(const struct history *history, double from_s);
/* Whether the minimum fluctuates so much that a rise of `rise_bytes` could be chance. */
bool history_is_noisy(const struct history *history, double from_s, double rise_bytes);
/* Whether `bytes` exceeds the minimum of every slice in the equally long period before `from_s`. */
bool above_earlier_floors(const struct history *history, double from_s, double bytes);
/* Since when the minimum has stayed within `slack_bytes` of `level_bytes`, or above it. */
double level_since_s(const struct history *history, double level_bytes, double slack_bytes);
