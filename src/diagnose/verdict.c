/* The rule by which a rising floor becomes a verdict, and stops being one. */
#include "diagnose/verdict.h"

/* For each point, the lowest one from there on: what has never been given back since. */
struct envelope {
	const struct history *history;
	u16 lowest[HISTORY_MAX_POINTS];
	double now_s;
};

static void envelope_build(struct envelope *envelope, const struct history *history)
{
	u32 best = history->count - 1;

	envelope->history = history;
	envelope->now_s = history_end_s(history);
	for (u32 i = history->count; i-- > 0;) {
		if (history->points[i].floor_bytes < history->points[best].floor_bytes)
			best = i;
		envelope->lowest[i] = best;
	}
}

static const struct point *envelope_at(const struct envelope *envelope, double time_s)
{
	const struct history *history = envelope->history;

	return &history->points[envelope->lowest[history_index(history, time_s)]];
}

struct pauses {
	double longest_s; /* between two rises */
	double present_s; /* since the last rise */
};

/* The newest samples are left out: one that is high may be only the top of a swing. */
static struct pauses find_pauses(const struct envelope *envelope, const struct climb *climb)
{
	double until_s = envelope->now_s - (envelope->now_s - climb->from_s) / UNSETTLED_PARTS;
	const struct history *history = envelope->history;
	double step_bytes = (climb->top_bytes - climb->base_bytes) / PAUSE_END_PARTS;
	double level_bytes = climb->base_bytes, rose_s = climb->from_s, longest_s = 0;

	for (u32 i = history_index(history, climb->from_s); i < history->count; i++) {
		double bytes = history->points[envelope->lowest[i]].floor_bytes;

		if (bytes < level_bytes + step_bytes || history->points[i].time_s > until_s)
			continue;
		if (level_bytes > climb->base_bytes)
			longest_s = MAX(longest_s, history->points[i].time_s - rose_s);
		level_bytes = bytes;
		rose_s = history->points[i].time_s;
	}
	return (struct pauses){longest_s, until_s - rose_s};
}

/* Noise lines up into a slope now and then, but seldom above all the floors just before it. */
static bool above_earlier_floors(const struct history *history, double from_s, double bytes)
{
	double slice_s = (history_end_s(history) - from_s) / SLICES;

	for (int i = 1; i <= SLICES && from_s - i * slice_s >= history_start_s(history); i++)
		if (history_floor(history, from_s - i * slice_s, from_s - (i - 1) * slice_s) >=
		    bytes)
			return false;
	return true;
}

/* The rule: from third to third the floor rises twice, evenly, in several steps, and goes on. */
static bool judge_window(const struct envelope *envelope, double from_s, double least_bytes,
			 struct climb *climb)
{
	const struct history *history = envelope->history;
	double window_s = envelope->now_s - from_s;
	const struct point *floors[SLICES];

	for (int i = 0; i < SLICES; i++)
		floors[i] = envelope_at(envelope, from_s + i * window_s / SLICES);

	double first = floors[2]->floor_bytes - floors[0]->floor_bytes;
	double second = floors[4]->floor_bytes - floors[2]->floor_bytes;
	double rise = first + second;
	int steps = 0, even_steps = 0;

	if (rise < least_bytes || second < first / SLOWING_PARTS ||
	    first < second / QUICKENING_PARTS)
		return false;
	for (int i = 1; i < SLICES; i++) {
		double step = floors[i]->floor_bytes - floors[i - 1]->floor_bytes;

		steps += step >= rise / STEP_PARTS;
		even_steps +=
			step >= rise / LEAST_EVEN_STEP_PARTS && step <= rise / MOST_EVEN_STEP_PARTS;
	}
	if (steps < LEAST_STEPS - (rise >= LARGE_RISE_TIMES * least_bytes))
		return false;

	const struct point *base = floors[0], *top = floors[SLICES - 1];

	if (top->time_s - base->time_s < LEAST_CLIMB_S)
		return false;

	*climb = (struct climb){
		.from_s = from_s,
		.to_s = envelope->now_s,
		.base_bytes = base->floor_bytes,
		.top_bytes = top->floor_bytes,
		.bytes_per_s = (top->floor_bytes - base->floor_bytes) /
			       MAX(top->time_s - base->time_s, window_s / 2),
		.noisy = history_fall_since(history, from_s) >= rise / NOISY_FALL_PARTS,
	};
	/* Under large swings, the troughs of all the slices must lie near one rising line. */
	if (climb->noisy &&
	    (even_steps < SLICES - 1 ||
	     history_fall_since(history, from_s + window_s / 2) < rise / LASTING_NOISE_PARTS ||
	     !above_earlier_floors(history, from_s, floors[2]->floor_bytes)))
		return false;

	struct pauses pauses = find_pauses(envelope, climb);

	return pauses.present_s <= MAX(PAUSE_TIMES * pauses.longest_s, window_s / PAUSE_PARTS);
}

/*
 * A buffer that fills and empties looks like a leak the first time. A later climb is a leak only if
 * it goes clearly higher, or lasts much longer, than the one that was undone.
 */
static bool repeats_a_cycle(const struct climb *cycle, const struct climb *climb)
{
	if (cycle->bytes_per_s <= 0)
		return false;

	double height_bytes = cycle->top_bytes - MIN(cycle->base_bytes, climb->base_bytes);
	double period_s = MAX(cycle->to_s - cycle->from_s, height_bytes / cycle->bytes_per_s);

	return climb->top_bytes < cycle->top_bytes + height_bytes / CYCLE_EXCESS_PARTS &&
	       climb->to_s - climb->from_s < CYCLE_PERIOD_TIMES * period_s;
}

/* A queue drains to where it began. A temporary on top of a leak leaves the floor higher. */
static bool was_drained(const struct history *history, u32 index, const struct climb *climb)
{
	double time_s = history->points[index].time_s;
	double gain_bytes = history_floor_since(history, time_s) -
			    history_floor(history, time_s - (climb->to_s - climb->from_s), time_s);

	return gain_bytes < (climb->top_bytes - climb->base_bytes) / MINORITY_PARTS;
}

/* A short climb to a height that was reached and left a moment ago is one more swing. */
static bool refills(const struct history *history, const struct climb *climb)
{
	double window_s = climb->to_s - climb->from_s, high_bytes = climb->base_bytes;

	if (climb->noisy || window_s > REFILL_S)
		return false;
	for (u32 i = history_index(history, climb->from_s - REFILL_MEMORY_S);
	     history->points[i].time_s < climb->from_s; i++)
		if (history->points[i].high_bytes > high_bytes && was_drained(history, i, climb))
			high_bytes = history->points[i].high_bytes;

	double swings = (high_bytes - climb->base_bytes) / (climb->top_bytes - climb->base_bytes);

	return swings >= LEAST_REFILL_TIMES && swings <= MOST_REFILL_TIMES;
}

static bool is_news(const struct trend *trend, const struct climb *climb)
{
	double margin_bytes = (climb->top_bytes - climb->base_bytes) / NEW_GAIN_PARTS;

	/* A long window goes on passing for a while after a burst has ended. */
	if (!trend->rising && trend->climb.bytes_per_s > 0 &&
	    climb->top_bytes < trend->climb.top_bytes + margin_bytes)
		return false;
	return !repeats_a_cycle(&trend->given_back, climb) && !refills(&trend->history, climb);
}

/* Whether a shorter window shows that the growth has become much faster. */
static bool overtakes(const struct climb *shorter, const struct climb *longer)
{
	return !longer->noisy && shorter->bytes_per_s > OVERTAKE_TIMES * longer->bytes_per_s &&
	       shorter->top_bytes - shorter->base_bytes >
		       (longer->top_bytes - longer->base_bytes) / OVERTAKE_GAIN_PARTS;
}

/* The longest window that passes. */
static bool find_climb(const struct trend *trend, const struct envelope *envelope,
		       double least_bytes, struct climb *best)
{
	double window_s = envelope->now_s - history_start_s(&trend->history);
	bool found = false;

	while (window_s >= SHORTEST_WINDOW_S) {
		double from_s = envelope->now_s - window_s;
		struct climb climb;

		if (history_latest(&trend->history) - envelope_at(envelope, from_s)->floor_bytes <
		    least_bytes)
			break;
		if (judge_window(envelope, from_s, least_bytes, &climb) && is_news(trend, &climb) &&
		    (!found || overtakes(&climb, best))) {
			*best = climb;
			found = true;
		}
		if (window_s == SHORTEST_WINDOW_S)
			break;
		window_s = MAX(window_s / WINDOW_RATIO, SHORTEST_WINDOW_S);
	}
	return found;
}

static void begin_climb(struct trend *trend, const struct climb *climb)
{
	double rest_s = climb->from_s - trend->climb.to_s;
	bool resumes = trend->climb.bytes_per_s > 0 &&
		       rest_s < RESUME_TIMES * (climb->to_s - climb->from_s);

	trend->rest_s = resumes ? rest_s + SHORTEST_WINDOW_S / 2 : 0;
	trend->crest_bytes = history_latest(&trend->history);
	trend->rising = true;
}

/* A leak stays one through pauses like those it has made before, as between two epochs. */
static void end_climb_if_stalled(struct trend *trend, const struct envelope *envelope)
{
	struct climb *climb = &trend->climb;
	struct pauses pauses = find_pauses(envelope, climb);
	double patience_s = MAX(STALL_TIMES * pauses.longest_s, PAUSE_TIMES * trend->rest_s);

	if (pauses.present_s <=
	    MAX(patience_s, MAX((envelope->now_s - climb->from_s) / PAUSE_PARTS, LEAST_STALL_S)))
		return;
	trend->rising = false;
	climb->to_s = envelope->now_s - pauses.present_s;
	climb->top_bytes = envelope_at(envelope, climb->to_s)->floor_bytes;
}

static void end_climb_if_given_back(struct trend *trend, double floor_bytes)
{
	const struct climb *climb = &trend->climb;

	trend->crest_bytes = MAX(trend->crest_bytes, floor_bytes);
	if (climb->bytes_per_s <= 0 || floor_bytes >= (climb->base_bytes + climb->top_bytes) / 2)
		return;
	trend->given_back = *climb;
	trend->given_back.top_bytes = trend->crest_bytes;
	trend->climb = (struct climb){0};
	trend->rising = false;
	trend->suspected_s = 0;
}

/* Troughs can line up by chance, so they must go on doing so. */
static double confirmation_s(const struct climb *climb)
{
	return climb->noisy ? (climb->to_s - climb->from_s) / NOISY_CONFIRMATION_PARTS
			    : CONFIRMATION_S;
}

static void revise(struct trend *trend, double least_bytes)
{
	struct envelope envelope;
	struct climb climb;

	envelope_build(&envelope, &trend->history);
	if (!find_climb(trend, &envelope, least_bytes, &climb)) {
		trend->suspected_s = 0;
		if (trend->rising)
			end_climb_if_stalled(trend, &envelope);
		return;
	}
	if (trend->suspected_s == 0)
		trend->suspected_s = envelope.now_s;
	if (!trend->rising && envelope.now_s - trend->suspected_s >= confirmation_s(&climb))
		begin_climb(trend, &climb);
	if (trend->rising)
		trend->climb = climb;
}

void trend_add(struct trend *trend, double time_s, double floor_bytes, double high_bytes,
	       double least_bytes)
{
	history_add(&trend->history, time_s, floor_bytes, high_bytes);
	end_climb_if_given_back(trend, floor_bytes);
	if (time_s < trend->next_check_s ||
	    time_s - history_start_s(&trend->history) < SHORTEST_WINDOW_S)
		return;
	revise(trend, least_bytes);
	if (trend->rising || trend->suspected_s == 0)
		trend->next_check_s = time_s + IDLE_CHECK_S;
}

void trend_clear(struct trend *trend)
{
	history_clear(&trend->history);
	*trend = (struct trend){0};
}

bool climb_shows_in(const struct climb *climb, const struct history *whole, bool confirmed)
{
	double window_s = history_end_s(whole) - climb->from_s;

	if (!whole->count || window_s <= 0)
		return false;

	struct thirds floors = history_thirds(whole, climb->from_s);
	double first = floors.middle_bytes - floors.first_bytes;
	double second = floors.last_bytes - floors.middle_bytes;
	/* The climb is from the first slice to the last; the thirds end one slice sooner. */
	double expected = (climb->top_bytes - climb->base_bytes) * (SLICES - 2) / (SLICES - 1);

	if (confirmed)
		return first + second >= expected * CONFIRMED_WHOLE_FRACTION;
	if (first + second < expected * WHOLE_FRACTION ||
	    MIN(first, second) < expected * WHOLE_THIRD_FRACTION)
		return false;
	return history_fall_since(whole, climb->from_s) < (first + second) / NOISY_FALL_PARTS ||
	       above_earlier_floors(whole, climb->from_s, floors.last_bytes);
}

bool rose_in_steps(const struct history *history, double from_s, double least_rise)
{
	struct thirds floors = history_thirds(history, MAX(from_s, history_start_s(history)));
	double rise = floors.last_bytes - floors.first_bytes;

	return rise > 0 && rise >= least_rise &&
	       MIN(floors.middle_bytes - floors.first_bytes,
		   floors.last_bytes - floors.middle_bytes) >= rise / MINORITY_PARTS;
}

double level_since_s(const struct history *history, double level_bytes, double slack_bytes)
{
	u32 i = history->count;

	while (i > 0 && history->points[i - 1].floor_bytes >= level_bytes - slack_bytes)
		i--;
	return i < history->count ? history->points[i].time_s : history_end_s(history);
}
