/*
 * Step timing measures a job's steps from its allocator's counters, which are read hundreds of
 * times a second. Allocated memory *swings*: it rises through a step's forward pass and falls
 * through its backward pass. The highest point of a swing is its *crest* and the lowest its
 * *trough*; what is still allocated at the trough is the *floor*. This code does no I/O and reads
 * no clock.
 */
#pragma once

#include "model/gpu_cache.h"
#include "model/rise_test.h"

#define STEP_TIMING_STEPS 5

/* Readings may miss a brief peak, so they give only a lower and an upper bound on it. */
struct peak_bounds {
	s64 least_bytes, most_bytes;
};

/* All zeros is the initial state, with no readings. */
struct step_timing {
	struct cache_counters latest;
	double latest_s, changed_s;
	bool is_moving;     /* the latest reading differs from the one before */
	double allocations; /* since the first reading */

	/* The current rise or fall of allocated memory. */
	bool is_falling;
	s64 turn_bytes; /* the maximum of this rise so far, or the minimum while `is_falling` */
	double turn_s;
	s64 crest_bytes, trough_bytes; /* the last completed maximum and minimum */
	double trough_s;
	double turn_allocations, trough_allocations; /* `allocations` at `turn_s` and `trough_s` */
	/* The time and the number of allocations between the latest minima. */
	double steps_s[STEP_TIMING_STEPS], steps_allocations[STEP_TIMING_STEPS];
	u64 step_count;
	/* The largest fall in the current and the previous period. */
	s64 swing_bytes, older_swing_bytes;
	double swing_period_s;

	/* The peaks of the current and the previous period of work. Idle time does not count. */
	struct peak_bounds peaks[2];
	double worked_s;

	s64 low_bytes, high_bytes; /* since the last step_timing_summarise() */
	struct history lows, floors, allocation_counts;
};

struct step_timing_summary {
	s64 floor_bytes;
	s64 high_bytes;          /* an upper bound on allocated bytes since the previous summary */
	double step_s;           /* 0 if unknown */
	double rise_bytes_per_s; /* of the memory kept between steps; 0 if that is flat */
	double step_allocations; /* 0 if unknown */
	/*
	 * Measured over the same period as `rise_bytes_per_s`, so their ratio stays the same when
	 * the job speeds up or slows down. With no rise, it covers the last few steps.
	 */
	double allocations_per_s;
	struct peak_bounds peak; /* of recent steps */
};

void step_timing_clear(struct step_timing *step_timing);
void step_timing_add(struct step_timing *step_timing, double now_s,
		     const struct cache_counters *counters);
/* Summarises the readings since the last call. At least one reading must ever have been added. */
struct step_timing_summary step_timing_summarise(struct step_timing *step_timing);
/*
 * Whether the latest reading is above the last step's minimum by at most `share` of the range
 * between a step's minimum and maximum.
 */
bool step_timing_is_low(const struct step_timing *step_timing, double share);
