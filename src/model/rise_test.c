/*
 * Implements the rise test: fits slopes to the minima within a period of history, and measures
 * pauses in the rise.
 */
#include "model/rise_test.h"

#include <stdlib.h>

#define PAIRS (SLICES * (SLICES - 1) / 2)
/* Each period that is tried is shorter than the last by this factor: a dozen cover ten minutes. */
#define WINDOW_RATIO 1.3
/* A rise is even if the lower bound of its rate is at least this fraction of the rate. */
#define EVEN_FRACTION 0.55
/* A history is noisy if it has fallen by this fraction of its rise. */
#define NOISY_FRACTION 0.4
/* Growth has ended when a pause lasts this many times as long as its longest earlier pause. */
#define STOP_TIMES 2.5
/*
 * To end growth, a pause must also last a third as long as the growth did, or this long if that is
 * shorter.
 */
#define LONGEST_STOP_S 12.0

/*
 * Indexes into the sorted slopes, used as lower bounds on the rate. Growth in steps gives slopes of
 * 0 between minima on the same step, so a higher index accepts fewer steps.
 */
enum bound {
	BOUND_OF_EVERY_SLICE = 0,
	BOUND_OF_THREE_STEPS = 2,
	BOUND_OF_TWO_STEPS = 4,
	MEDIAN = PAIRS / 2,
};

struct fit {
	const struct point *floors[SLICES];
	double slopes[PAIRS]; /* in bytes per second, sorted */
};

static int by_value(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

/*
 * Limits the time between two minima from below. The minima of neighbouring slices can be very
 * close in time, which would give an arbitrarily steep slope.
 */
static double slope_between(const struct fit *fit, int early, int late, double slice_s)
{
	const struct point *a = fit->floors[early], *b = fit->floors[late];

	return (b->floor_bytes - a->floor_bytes) /
	       MAX(b->time_s - a->time_s, (late - early) * slice_s * 0.6);
}

/* The history must have a point, and `from_s` must be before its end. */
static struct fit fit_floors(const struct history *history, double from_s)
{
	double slice_s = (history_end_s(history) - from_s) / SLICES;
	const struct point *point = &history->points[history->count - 1], *lowest = point;
	struct fit fit;
	int count = 0;

	for (int slice = SLICES; slice-- > 0;) {
		while (point > history->points && point[-1].time_s >= from_s + slice * slice_s)
			if ((--point)->floor_bytes < lowest->floor_bytes)
				lowest = point;
		fit.floors[slice] = lowest;
		for (int late = slice + 1; late < SLICES; late++)
			fit.slopes[count++] = slope_between(&fit, slice, late, slice_s);
	}
	qsort(fit.slopes, PAIRS, sizeof(*fit.slopes), by_value);
	return fit;
}

static u32 level_since(const struct history *history, u32 index, double least_bytes)
{
	while (index > 0 && history->points[index - 1].floor_bytes >= least_bytes)
		index--;
	return index;
}

struct pause {
	double from_s, length_s;
};

/*
 * The pause in growth that ends at point `index`: the time in which the minimum has risen by less
 * than `climb` gains in one second on average.
 */
static struct pause pause_before(const struct history *history, const struct climb *climb,
				 u32 index)
{
	const struct point *point = &history->points[index];
	u32 first = level_since(history, index, point->floor_bytes - climb->bytes_per_s);
	double from_s = history->points[first].time_s;

	return (struct pause){from_s, point->time_s - from_s};
}

/* The longest pause that ends between `from_s` and `to_s`, and begins after `begins_after_s`. */
static struct pause longest_pause(const struct history *history, const struct climb *climb,
				  double from_s, double to_s, double begins_after_s)
{
	struct pause longest = {to_s, 0};

	for (u32 i = history_index(history, from_s);
	     i < history->count && history->points[i].time_s <= to_s; i++) {
		struct pause pause = pause_before(history, climb, i);

		if (pause.length_s > longest.length_s && pause.from_s > begins_after_s)
			longest = pause;
	}
	return longest;
}

static double stop_s(const struct climb *climb)
{
	return MAX(STOP_TIMES * climb->longest_pause_s,
		   MIN((climb->to_s - climb->from_s) / 3, LONGEST_STOP_S));
}

double climb_stopped_for_s(const struct climb *climb, const struct history *history)
{
	double pause_s = pause_before(history, climb, history->count - 1).length_s;

	return pause_s > stop_s(climb) ? pause_s : 0;
}

bool history_is_noisy(const struct history *history, double from_s, double rise_bytes)
{
	return history_fall_since(history, from_s) >= rise_bytes * NOISY_FRACTION;
}

bool above_earlier_floors(const struct history *history, double from_s, double bytes)
{
	double slice_s = (history_end_s(history) - from_s) / SLICES;

	for (int i = 1; i <= SLICES && from_s - i * slice_s >= history_start_s(history); i++)
		if (history_floor(history, from_s - i * slice_s, from_s - (i - 1) * slice_s) >=
		    bytes)
			return false;
	return true;
}

bool climb_find(const struct history *history, double from_s, double least_bytes,
		struct climb *climb)
{
	double now_s = history_end_s(history), slice_s = (now_s - from_s) / SLICES;
	struct fit fit = fit_floors(history, from_s);
	const struct point *base = fit.floors[0], *top = fit.floors[SLICES - 1];
	double rise_bytes = top->floor_bytes - base->floor_bytes;

	if (rise_bytes < least_bytes)
		return false;
	double mean_per_s = slope_between(&fit, 0, SLICES - 1, slice_s);

	/*
	 * One burst, such as the imports before a leak, changes the mean slope but not the median.
	 */
	*climb = (struct climb){
		.from_s = from_s,
		.to_s = now_s,
		.base_bytes =
			top->floor_bytes - rise_bytes * MIN(fit.slopes[MEDIAN] / mean_per_s, 1),
		.top_bytes = top->floor_bytes,
		.bytes_per_s = MIN(fit.slopes[MEDIAN], mean_per_s),
		.noisy = history_is_noisy(history, from_s, rise_bytes),
	};
	/*
	 * Noise can look like a rise by chance, but it rarely rises in every slice and also exceeds
	 * all earlier minima.
	 */
	if (fit.slopes[climb->noisy ? BOUND_OF_EVERY_SLICE : BOUND_OF_THREE_STEPS] <
		    mean_per_s * EVEN_FRACTION ||
	    (climb->noisy && !above_earlier_floors(history, from_s, fit.floors[2]->floor_bytes)))
		return false;

	/* The newest point may be a temporary high, so check every point of the last slice. */
	struct pause present = longest_pause(history, climb, now_s - slice_s, now_s, -1);

	climb->longest_pause_s =
		longest_pause(history, climb, from_s, present.from_s, base->time_s).length_s;
	/*
	 * To detect growth, the current pause may be only half as long as one that ends growth.
	 * This hysteresis keeps the verdict stable.
	 */
	return present.length_s <= stop_s(climb) / 2;
}

double climb_next_window_s(double window_s, double shortest_s)
{
	return window_s > shortest_s ? MAX(window_s / WINDOW_RATIO, shortest_s) : 0;
}

struct climb climb_find_early(const struct history *history, double shortest_s)
{
	double now_s = history_end_s(history), window_s = now_s - history_start_s(history);
	struct climb climb;

	while (window_s >= shortest_s && window_s > 0) {
		if (climb_find(history, now_s - window_s, LEAST_RECENT_RISE_BYTES, &climb))
			return climb;
		window_s = climb_next_window_s(window_s, shortest_s);
	}
	return (struct climb){.from_s = now_s - shortest_s, .to_s = now_s};
}

double history_steady_rate(const struct history *history, double from_s)
{
	from_s = MAX(from_s, history_start_s(history));
	if (from_s >= history_end_s(history))
		return 0;
	struct fit fit = fit_floors(history, from_s);

	return fit.slopes[BOUND_OF_TWO_STEPS] >= fit.slopes[MEDIAN] * EVEN_FRACTION
		       ? fit.slopes[MEDIAN]
		       : 0;
}

/*
 * One burst followed by very slow growth also has a steady rate, so check that the rate itself
 * accounts for `least_rise` bytes.
 */
bool rose_in_steps(const struct history *history, double from_s, double least_rise)
{
	double bytes_per_s = history_steady_rate(history, from_s);

	from_s = MAX(from_s, history_start_s(history));
	return bytes_per_s > 0 && bytes_per_s * (history_end_s(history) - from_s) >= least_rise &&
	       history_thirds(history, from_s).last_bytes - history_floor_since(history, from_s) >=
		       least_rise;
}

/* Uses thirds of the period, because a slice may be too short to contain a true minimum. */
bool history_is_level(const struct history *history, double from_s)
{
	from_s = MAX(from_s, history_start_s(history));
	struct thirds floors = history_thirds(history, from_s);
	double rise_bytes = floors.last_bytes - MIN(floors.first_bytes, floors.middle_bytes);

	if (rise_bytes < LEAST_RECENT_RISE_BYTES)
		return true;
	return history_is_noisy(history, from_s, rise_bytes) &&
	       (floors.middle_bytes < floors.first_bytes ||
		!above_earlier_floors(history, from_s, floors.last_bytes));
}

double level_since_s(const struct history *history, double level_bytes, double slack_bytes)
{
	u32 first = level_since(history, history->count, level_bytes - slack_bytes);

	return first < history->count ? history->points[first].time_s : history_end_s(history);
}
