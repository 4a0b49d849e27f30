/*
 * Tracks a GPU's floor: the memory that stays allocated between two steps of the job. `step_s` is
 * negative if the length of a step is unknown.
 */
#pragma once

#include "diagnose/trend_verdict.h"

struct device_floor {
	struct trend trend;
	/*
	 * The apparent rate of growth, even without a verdict, and the time until which the memory
	 * kept between steps therefore cannot be called flat.
	 */
	double rise_bytes_per_s, doubted_until_s;
};

/* Adds a reading. `least_bytes` is the smallest growth that can give a verdict. */
void device_floor_add(struct device_floor *floor, double now_s, double step_s, double floor_bytes,
		      double high_bytes, double least_bytes);
/*
 * Whether the memory kept between steps has been flat for long enough to report that nothing grows.
 */
bool device_floor_is_level(const struct device_floor *floor, double step_s);
