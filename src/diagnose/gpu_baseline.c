/*
 * Follows the memory that a GPU keeps between steps (its floor), and says when that has been flat
 * for long enough.
 */
#include "diagnose/gpu_baseline.h"

void device_floor_add(struct device_floor *floor, double now_s, double step_s, double floor_bytes,
		      double high_bytes, double least_bytes)
{
	trend_add(&floor->trend, now_s, floor_bytes, high_bytes, least_bytes);
	floor->rise_bytes_per_s =
		climb_find_early(&floor->trend.history, MAX(LEVEL_S, LEAST_RISE_STEPS * step_s))
			.bytes_per_s;
	if (floor->rise_bytes_per_s > 0)
		floor->doubted_until_s = now_s + MAX(LEVEL_S, LEVEL_STEPS * step_s);
}

static double device_floor_bytes(const struct device_floor *floor)
{
	const struct history *history = &floor->trend.history;

	return history_floor_since(history, history_end_s(history) - LATEST_S);
}

/*
 * A leak in one step out of several raises the memory kept between steps in jumps, and the first
 * jump looks harmless. So after any gain, more steps are required.
 */
bool device_floor_is_level(const struct device_floor *floor, double step_s)
{
	const struct history *history = &floor->trend.history;
	double start_s = history_start_s(history), end_s = history_end_s(history);

	if (!history->count)
		return true;
	double gain_bytes =
		device_floor_bytes(floor) - history_thirds(history, start_s).first_bytes;
	int steps = gain_bytes < LEAST_RECENT_RISE_BYTES ? LEVEL_STEPS : SURE_RISE_STEPS;

	return end_s >= floor->doubted_until_s && end_s - start_s >= steps * step_s &&
	       history_is_level(history, end_s - RECENT_S);
}
