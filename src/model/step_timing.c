/*
 * Finds step lengths, peaks and the memory kept between steps in a stream of allocator counter
 * readings.
 */
#include "model/step_timing.h"

#include <stdlib.h>

/*
 * A change of direction counts once memory has moved back by this fraction of the largest recent
 * fall.
 */
#define TURN_SHARE 0.5
/* A fall counts as recent for at least this many seconds, and at least this many steps. */
#define SWING_MEMORY_S 20.0
#define SWING_MEMORY_STEPS 4
/* Steps vary in length, so the memory kept between steps is the minimum over this many steps. */
#define FLOOR_STEPS 1.5
/* The shortest time in which the memory kept between steps can be seen to rise. */
#define LEAST_RISE_S 3.0
#define LEAST_RISE_STEPS 4

void step_timing_clear(struct step_timing *step_timing)
{
	history_clear(&step_timing->lows);
	history_clear(&step_timing->floors);
	history_clear(&step_timing->allocation_counts);
	*step_timing = (struct step_timing){0};
}

static int by_length(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

/* A median is not affected by one pause for an evaluation or a checkpoint. */
static double median_step(const struct step_timing *step_timing,
			  const double lengths[STEP_TIMING_STEPS])
{
	size_t count = MIN(step_timing->step_count, STEP_TIMING_STEPS);
	double sorted[STEP_TIMING_STEPS];

	memcpy(sorted, lengths, sizeof(sorted));
	qsort(sorted, count, sizeof(sorted[0]), by_length);
	return count ? sorted[count / 2] : 0;
}

static double step_s(const struct step_timing *step_timing)
{
	return median_step(step_timing, step_timing->steps_s);
}

static s64 swing_bytes(const struct step_timing *step_timing)
{
	return MAX(step_timing->swing_bytes, step_timing->older_swing_bytes);
}

static void measure_fall(struct step_timing *step_timing, s64 fall_bytes, double now_s)
{
	if (now_s - step_timing->swing_period_s > SWING_MEMORY_S &&
	    now_s - step_timing->swing_period_s > SWING_MEMORY_STEPS * step_s(step_timing)) {
		step_timing->older_swing_bytes = step_timing->swing_bytes;
		step_timing->swing_bytes = 0;
		step_timing->swing_period_s = now_s;
	}
	/* After a much larger fall, discard the steps found so far: they were parts of one step. */
	if ((double)fall_bytes * TURN_SHARE * TURN_SHARE > (double)swing_bytes(step_timing)) {
		step_timing->step_count = 0;
		step_timing->trough_s = 0;
	}
	step_timing->swing_bytes = MAX(step_timing->swing_bytes, fall_bytes);
}

static void end_step(struct step_timing *step_timing)
{
	if (step_timing->trough_s > 0) {
		size_t index = step_timing->step_count++ % STEP_TIMING_STEPS;

		step_timing->steps_s[index] = step_timing->turn_s - step_timing->trough_s;
		step_timing->steps_allocations[index] =
			step_timing->turn_allocations - step_timing->trough_allocations;
	}
	step_timing->trough_s = step_timing->turn_s;
	step_timing->trough_allocations = step_timing->turn_allocations;
	step_timing->trough_bytes = step_timing->turn_bytes;
}

static void follow_swing(struct step_timing *step_timing, s64 bytes, double now_s)
{
	s64 back_bytes = step_timing->is_falling ? bytes - step_timing->turn_bytes
						 : step_timing->turn_bytes - bytes;

	if (back_bytes > 0 && !step_timing->is_falling)
		measure_fall(step_timing, back_bytes, now_s);
	else if (back_bytes < 0 && step_timing->is_falling)
		step_timing->swing_bytes =
			MAX(step_timing->swing_bytes, step_timing->crest_bytes - bytes);
	if (back_bytes > 0 && (double)back_bytes <= TURN_SHARE * (double)swing_bytes(step_timing))
		return;
	if (back_bytes > 0 && step_timing->is_falling)
		end_step(step_timing);
	else if (back_bytes > 0)
		step_timing->crest_bytes = step_timing->turn_bytes;
	step_timing->is_falling ^= back_bytes > 0;
	step_timing->turn_bytes = bytes;
	step_timing->turn_s = now_s;
	step_timing->turn_allocations = step_timing->allocations;
}

/*
 * An upper bound on the allocated bytes between two readings. They cannot have risen by more than
 * was handed out in between, nor above the allocator's peak counter.
 */
static s64 most_between(const struct cache_counters *before, const struct cache_counters *after)
{
	u64 handed_out_bytes =
		MIN(after->handed_out_bytes - before->handed_out_bytes, (u64)MAX_CACHE_BYTES);
	s64 bytes = MIN(before->allocated_bytes + (s64)handed_out_bytes, after->peak_bytes);

	if (after->peak_bytes > before->peak_bytes)
		bytes = after->peak_bytes;
	return MAX(bytes, after->allocated_bytes);
}

static void follow_peak(struct step_timing *step_timing, double now_s,
			const struct cache_counters *counters)
{
	struct peak_bounds *peak = &step_timing->peaks[0];
	bool set_record = counters->peak_bytes > step_timing->latest.peak_bytes;

	if (step_timing->latest_s > 0 &&
	    now_s - step_timing->changed_s < MAX(step_s(step_timing), 1))
		step_timing->worked_s += now_s - step_timing->latest_s;
	if (step_timing->worked_s > MAX(SWING_MEMORY_S, SWING_MEMORY_STEPS * step_s(step_timing))) {
		step_timing->peaks[1] = *peak;
		*peak = (struct peak_bounds){0};
		step_timing->worked_s = 0;
	}
	peak->least_bytes = MAX(peak->least_bytes,
				set_record ? counters->peak_bytes : counters->allocated_bytes);
	peak->most_bytes = MAX(peak->most_bytes, most_between(&step_timing->latest, counters));
}

void step_timing_add(struct step_timing *step_timing, double now_s,
		     const struct cache_counters *counters)
{
	if (step_timing->latest_s == 0) {
		step_timing->latest = *counters;
		step_timing->low_bytes = step_timing->trough_bytes = counters->allocated_bytes;
		step_timing->swing_period_s = step_timing->changed_s = now_s;
	}
	/* The program may reset its counters. */
	if (counters->allocations > step_timing->latest.allocations)
		step_timing->allocations +=
			(double)(counters->allocations - step_timing->latest.allocations);
	step_timing->is_moving = counters->stamp != step_timing->latest.stamp;
	if (step_timing->is_moving)
		step_timing->changed_s = now_s;
	step_timing->low_bytes = MIN(step_timing->low_bytes, counters->allocated_bytes);
	step_timing->high_bytes =
		MAX(step_timing->high_bytes, most_between(&step_timing->latest, counters));
	follow_peak(step_timing, now_s, counters);
	follow_swing(step_timing, counters->allocated_bytes, now_s);
	step_timing->latest = *counters;
	step_timing->latest_s = now_s;
}

/*
 * Returns the memory kept between steps: the minimum reading over more than one step. Brief spikes
 * that readings seldom catch can be mistaken for long steps. Such spikes cause no fall in `lows`,
 * so in that case the latest minimum is used.
 */
static s64 floor_of(const struct step_timing *step_timing, double step_s)
{
	double span_s = FLOOR_STEPS * step_s;
	double floor_bytes =
		history_floor_since(&step_timing->lows, step_timing->latest_s - span_s);
	bool lows_swing =
		history_fall_since(&step_timing->lows, step_timing->latest_s - 2 * span_s) >
		TURN_SHARE * TURN_SHARE * (double)swing_bytes(step_timing);

	/* A history stores floats, so use the exact integer if the latest minimum is the lowest. */
	return (lows_swing || span_s < LEAST_RISE_S) &&
			       floor_bytes < history_latest(&step_timing->lows)
		       ? (s64)floor_bytes
		       : step_timing->low_bytes;
}

struct step_timing_summary step_timing_summarise(struct step_timing *step_timing)
{
	double now_s = step_timing->latest_s;
	struct step_timing_summary summary = {
		.high_bytes = step_timing->high_bytes,
		.step_s = step_s(step_timing),
		.step_allocations = median_step(step_timing, step_timing->steps_allocations),
	};

	history_add(&step_timing->lows, now_s, (double)step_timing->low_bytes,
		    (double)step_timing->high_bytes);
	summary.peak.least_bytes =
		MAX(step_timing->peaks[0].least_bytes, step_timing->peaks[1].least_bytes);
	summary.peak.most_bytes =
		MAX(step_timing->peaks[0].most_bytes, step_timing->peaks[1].most_bytes);
	summary.floor_bytes = floor_of(step_timing, summary.step_s);
	history_add(&step_timing->floors, now_s, (double)summary.floor_bytes,
		    (double)summary.high_bytes);
	history_add(&step_timing->allocation_counts, now_s, step_timing->allocations,
		    step_timing->allocations);
	struct climb climb = climb_find_early(&step_timing->floors,
					      MAX(LEAST_RISE_S, LEAST_RISE_STEPS * summary.step_s));

	summary.rise_bytes_per_s = climb.bytes_per_s;
	summary.allocations_per_s = history_rate(&step_timing->allocation_counts, climb.from_s);
	step_timing->low_bytes = step_timing->high_bytes = step_timing->latest.allocated_bytes;
	return summary;
}

bool step_timing_is_low(const struct step_timing *step_timing, double share)
{
	s64 gain_bytes = 0;

	/*
	 * While the memory kept between steps grows, each step's minimum lies above the one before.
	 */
	if (step_timing->floors.count > 1)
		gain_bytes = (s64)(history_latest(&step_timing->floors) -
				   step_timing->floors.points[step_timing->floors.count - 2]
					   .floor_bytes);
	return !step_timing->step_count ||
	       (double)(step_timing->latest.allocated_bytes - step_timing->trough_bytes -
			MAX(gain_bytes, 0)) <= share * (double)swing_bytes(step_timing);
}
