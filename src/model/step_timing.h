/*
 * The rhythm of a job, as its allocator's counters show it when they are read hundreds of times a
 * second. Allocated memory *swings*: it rises through a step's forward pass and falls through its
 * backward pass. The lowest point of a swing is its *trough*, and what stays then is the *floor*.
 * This file does no I/O and reads no clock.
 */
#pragma once

#include "model/gpu_cache.h"
#include "model/rise_test.h"

#define STEP_TIMING_STEPS 5

/* Readings may miss a brief peak, so they only say that it lies between these. */
struct peak_bounds {
	s64 least_bytes, most_bytes;
};

/* All zeros is a pulse with no readings. */
struct step_timing {
	struct cache_counters latest;
	double latest_s, changed_s;
	bool is_moving; /* the latest reading differs from the one before */

	/* The swing under way. */
	bool is_falling;
	s64 turn_bytes; /* its crest so far, or its trough while `is_falling` */
	double turn_s;
	s64 crest_bytes, trough_bytes; /* the last of each that was passed */
	double trough_s;
	double steps_s[STEP_TIMING_STEPS]; /* between the latest troughs */
	u64 step_count;
	s64 swing_bytes,
		older_swing_bytes; /* the deepest fall in this period, and the one before */
	double swing_period_s;

	/* The highest of this period of work, and of the one before. Idle time does not count. */
	struct peak_bounds peaks[2];
	double worked_s;

	/* Since the last summary. */
	s64 low_bytes, high_bytes;
	double summary_s;
	u64 summary_allocations;
	struct history lows, floors;
};

struct step_timing_summary {
	s64 floor_bytes;
	s64 high_bytes;          /* since the summary before; never too low */
	double step_s;           /* 0 if unknown */
	double rise_bytes_per_s; /* of the floor; 0 if it is level */
	double allocations_per_s;
	struct peak_bounds peak; /* of recent steps */
};

void step_timing_clear(struct step_timing *step_timing);
void step_timing_add(struct step_timing *step_timing, double now_s,
		     const struct cache_counters *counters);
/* Sums up the readings since the last call. There must have been a reading at some time. */
struct step_timing_summary step_timing_summarise(struct step_timing *step_timing);
/* Whether the latest reading lies within that share of a swing above the last trough. */
bool step_timing_is_low(const struct step_timing *step_timing, double share);
