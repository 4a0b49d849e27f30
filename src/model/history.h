/* The history of one quantity over time, in bounded memory: older samples are merged. */
#pragma once

#include "base/base.h"

#define HISTORY_MAX_POINTS 320
#define HISTORY_HORIZON_S (3 * 24 * 3600.0)
/* The smallest rise that counts as growth: a few hundred of the smallest tensors. */
#define LEAST_RECENT_RISE_BYTES (128.0 * KIB)

/* Summarises one or more samples: their minimum, the time of that minimum, and their maximum. */
struct point {
	double time_s;
	float floor_bytes, high_bytes;
};

/* All zeros is an empty history. Merging points never loses a minimum or a maximum. */
struct history {
	struct point *points; /* oldest first */
	u32 count, capacity;
};

/* The minimum of a history in each third of a period. */
struct thirds {
	double first_bytes, middle_bytes, last_bytes;
};

void history_clear(struct history *history);
/* A sample that is no later than the last one is ignored. */
void history_add(struct history *history, double time_s, double floor_bytes, double high_bytes);

/* Each of these gives 0 for an empty history. */
double history_start_s(const struct history *history);
double history_end_s(const struct history *history);
double history_latest(const struct history *history);
/* The first point at or after `time_s`; the last point if there is none. */
u32 history_index(const struct history *history, double time_s);
/* The minimum between two times. If no point lies between them, the next point's minimum. */
double history_floor(const struct history *history, double from_s, double to_s);
double history_floor_since(const struct history *history, double from_s);
/* The maximum since `from_s`, after extrapolating each value to the present at `bytes_per_s`. */
double history_high_since(const struct history *history, double from_s, double bytes_per_s);
/* The largest fall of the minimum since `from_s`. */
double history_fall_since(const struct history *history, double from_s);
struct thirds history_thirds(const struct history *history, double from_s);
/* The minimum's rate of change in bytes per second since `from_s`, or since the start if later. */
double history_rate(const struct history *history, double from_s);
