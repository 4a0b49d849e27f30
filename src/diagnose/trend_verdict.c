/* Decides when a rising minimum (floor) becomes a verdict of growth, and when that verdict ends. */
#include "diagnose/trend_verdict.h"

/*
 * A buffer that fills and empties looks like a leak the first time. Later growth is a leak only if
 * it goes clearly higher, or lasts much longer, than the growth that was freed (`cycle`).
 */
static bool repeats(struct cycle cycle, const struct climb *climb)
{
	double height_bytes = cycle.top_bytes - climb->base_bytes;

	return climb->top_bytes < cycle.top_bytes + height_bytes / CYCLE_EXCESS_PARTS &&
	       climb->to_s - climb->from_s < CYCLE_PERIOD_TIMES * cycle.period_s;
}

/*
 * Whether memory rose to point `index`, and was then freed completely. A queue empties to where it
 * began, whereas a temporary on top of a leak leaves the minimum higher.
 */
static bool was_drained(const struct history *history, u32 index, const struct climb *climb)
{
	const struct point *peak = &history->points[index];
	double before_bytes =
		history_floor(history, peak->time_s - (climb->to_s - climb->from_s), peak->time_s);

	return before_bytes < peak->floor_bytes &&
	       history_floor_since(history, peak->time_s) - before_bytes <
		       (climb->top_bytes - climb->base_bytes) / MINORITY_PARTS;
}

/*
 * The highest cycle before `climb`, which may have been too quick for a verdict. A history merges
 * its old points, so it soon forgets the short ones.
 */
static struct cycle recent_cycle(const struct history *history, const struct climb *climb)
{
	struct cycle cycle = {climb->base_bytes, QUICK_CYCLE_S};

	for (u32 i = 0; !climb->noisy && history->points[i].time_s < climb->from_s; i++)
		if (history->points[i].floor_bytes > cycle.top_bytes &&
		    was_drained(history, i, climb))
			cycle.top_bytes = history->points[i].floor_bytes;
	return cycle;
}

/* Whether a shorter period of history shows that the growth has become much faster. */
static bool overtakes(const struct climb *shorter, const struct climb *longer)
{
	return !longer->noisy && shorter->bytes_per_s > OVERTAKE_TIMES * longer->bytes_per_s &&
	       shorter->top_bytes - shorter->base_bytes >
		       (longer->top_bytes - longer->base_bytes) / MAJORITY_PARTS;
}

/*
 * Finds the longest period of history that passes the test for growth, unless a shorter one is much
 * faster.
 */
static bool find_climb(const struct trend *trend, double least_bytes, struct climb *best)
{
	const struct history *history = &trend->history;
	double now_s = history_end_s(history), window_s = now_s - history_start_s(history);
	bool found = false;
	struct climb climb;

	while (window_s > 0 &&
	       history_latest(history) - history_floor_since(history, now_s - window_s) >=
		       least_bytes) {
		if (climb_find(history, now_s - window_s, least_bytes, &climb) &&
		    (!found || overtakes(&climb, best)) && !repeats(trend->given_back, &climb) &&
		    !repeats(recent_cycle(history, &climb), &climb)) {
			*best = climb;
			found = true;
		}
		window_s = climb_next_window_s(window_s, SHORTEST_WINDOW_S);
	}
	return found;
}

/*
 * Records the pause since the previous growth, so that the verdict lasts through similar pauses, as
 * between two epochs.
 */
static void begin_climb(struct trend *trend, const struct climb *climb)
{
	double rest_s = climb->from_s - trend->climb.to_s;
	bool resumes = trend->climb.bytes_per_s > 0 &&
		       rest_s < RESUME_TIMES * (climb->to_s - climb->from_s);

	trend->climb.longest_pause_s = resumes ? rest_s : 0;
	trend->crest_bytes = history_latest(&trend->history);
	trend->base_bytes = climb->base_bytes;
	trend->since_s = climb->to_s;
	trend->rising = true;
}

static void end_climb_if_stopped(struct trend *trend)
{
	double pause_s = trend->rising ? climb_stopped_for_s(&trend->climb, &trend->history) : 0;

	if (pause_s == 0)
		return;
	trend->rising = false;
	trend->suspected_s = 0;
	trend->climb.to_s = history_end_s(&trend->history) - pause_s;
	trend->climb.top_bytes = history_latest(&trend->history);
}

static void end_climb_if_given_back(struct trend *trend, double floor_bytes)
{
	const struct climb *climb = &trend->climb;

	trend->crest_bytes = MAX(trend->crest_bytes, floor_bytes);
	if (climb->bytes_per_s <= 0 || floor_bytes >= (climb->base_bytes + climb->top_bytes) / 2)
		return;
	trend->given_back =
		(struct cycle){trend->crest_bytes,
			       MAX(climb->to_s - climb->from_s,
				   (trend->crest_bytes - trend->base_bytes) / climb->bytes_per_s)};
	trend->climb = (struct climb){0};
	trend->rising = false;
	trend->suspected_s = 0;
}

/* When usage swings widely its minima can rise by chance, so confirmation takes longer. */
static double confirmation_s(const struct climb *climb)
{
	return climb->noisy ? (climb->to_s - climb->from_s) / NOISY_CONFIRMATION_PARTS
			    : CONFIRMATION_S;
}

static void revise(struct trend *trend, double least_bytes)
{
	struct climb climb;

	if (!find_climb(trend, least_bytes, &climb)) {
		trend->suspected_s = 0;
		return;
	}
	if (trend->suspected_s == 0)
		trend->suspected_s = climb.to_s;
	if (!trend->rising && climb.to_s - trend->suspected_s >= confirmation_s(&climb))
		begin_climb(trend, &climb);
	if (!trend->rising)
		return;
	climb.longest_pause_s = MAX(climb.longest_pause_s, trend->climb.longest_pause_s);
	trend->climb = climb;
	trend->base_bytes = MIN(trend->base_bytes, climb.base_bytes);
}

void trend_add(struct trend *trend, double time_s, double floor_bytes, double high_bytes,
	       double least_bytes)
{
	history_add(&trend->history, time_s, floor_bytes, high_bytes);
	end_climb_if_given_back(trend, floor_bytes);
	end_climb_if_stopped(trend);
	if (time_s < trend->next_check_s ||
	    time_s - history_start_s(&trend->history) < SHORTEST_WINDOW_S)
		return;
	revise(trend, least_bytes);
	if (trend->rising || trend->suspected_s == 0)
		trend->next_check_s = time_s + CONFIRMATION_S;
}

void trend_clear(struct trend *trend)
{
	history_clear(&trend->history);
	*trend = (struct trend){0};
}

double trend_gain_bytes(const struct trend *trend)
{
	const struct climb *climb = &trend->climb;
	double top_s = climb->to_s - (climb->to_s - climb->from_s) / SLICES;
	double floor_bytes =
		climb->top_bytes + climb->bytes_per_s * (history_end_s(&trend->history) - top_s);

	return MAX(MIN(floor_bytes, history_latest(&trend->history)) - trend->base_bytes, 0);
}

bool climb_shows_in(const struct climb *climb, const struct history *whole, bool confirmed)
{
	double window_s = history_end_s(whole) - climb->from_s;

	if (!whole->count || window_s <= 0)
		return false;

	struct thirds floors = history_thirds(whole, climb->from_s);
	double first = floors.middle_bytes - floors.first_bytes;
	double second = floors.last_bytes - floors.middle_bytes;
	/*
	 * `climb` is measured from the first of SLICES time slices to the last, but the last third
	 * starts one slice sooner, so expect less.
	 */
	double expected = (climb->top_bytes - climb->base_bytes) * (SLICES - 2) / (SLICES - 1);

	if (confirmed)
		return first + second >= expected / MINORITY_PARTS;
	if (first + second < expected / MAJORITY_PARTS || MIN(first, second) <= 0)
		return false;
	return !history_is_noisy(whole, climb->from_s, first + second) ||
	       above_earlier_floors(whole, climb->from_s, floors.last_bytes);
}
