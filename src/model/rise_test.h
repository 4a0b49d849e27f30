/*
 * The one test of whether a quantity rises. Only floors count, so temporaries of any size do not.
 * A *window* is a stretch of history that ends now. It is cut into slices, each of which has a
 * floor: the least that the quantity has been since the slice began. The slopes between all pairs
 * of those floors give a rate and its lower bounds, as in the method of Theil and Sen.
 */
#pragma once

#include "model/history.h"

#define SLICES 6

/* A window, and how the floor moved in it. */
struct climb {
	double from_s, to_s;
	double base_bytes, top_bytes; /* at the first and the last slice, less any burst */
	double bytes_per_s;           /* 0 if there is no such climb */
	double longest_pause_s;       /* after which it went on */
	bool noisy;                   /* see history_is_noisy() */
};

/* Whether the floor has risen by `least_bytes` since `from_s`, evenly, and still does. */
bool climb_find(const struct history *history, double from_s, double least_bytes,
		struct climb *climb);
/* For how long the floor has gained nothing, if that is too long for the climb to go on; or 0. */
double climb_stopped_for_s(const struct climb *climb, const struct history *history);
/* The next window to try after this one; 0 after the shortest. */
double climb_next_window_s(double window_s, double shortest_s);
/* The rate of the longest window that passes, however little it gained; or 0. */
double climb_early_rate(const struct history *history, double shortest_s);

/*
 * The median slope since `from_s`, if the floor gained in several steps; or 0. This asks too little
 * for a verdict. It says whether one quantity moves along with the climb of another.
 */
double history_steady_rate(const struct history *history, double from_s);
/* Whether it has such a rate, and gained this much by it. */
bool rose_in_steps(const struct history *history, double from_s, double least_rise);
/* Whether the floor has gained nothing since `from_s` that its swings could not explain. */
bool history_is_level(const struct history *history, double from_s);
/* Whether it swings by so much, against a rise, that the rise could be chance. */
bool history_is_noisy(const struct history *history, double from_s, double rise_bytes);
/* Whether a floor is above all those of the window before the one that began at `from_s`. */
bool above_earlier_floors(const struct history *history, double from_s, double bytes);
/* Since when the floor has stayed within `slack_bytes` of `level_bytes`, or above it. */
double level_since_s(const struct history *history, double level_bytes, double slack_bytes);
