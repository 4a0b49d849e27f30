/*
 * Forecasts when growth will reach a limit: a cgroup's, the machine's memory, its commit limit, or
 * a GPU's size.
 */
#pragma once

#include "diagnose/causes.h"

struct forecasts {
	GHashTable *cgroups; /* by path */
	u64 sample;
};

void forecasts_init(struct forecasts *forecasts);
void forecasts_clear(struct forecasts *forecasts);
void forecasts_observe(struct forecasts *forecasts, const struct snapshot *sample);

/*
 * Fills in each cgroup's growth and time to its limit, and returns the oom_forecast findings,
 * soonest first. `causes` must be sorted by causes_rank().
 */
GArray *forecasts_conclude(const struct forecasts *forecasts, const GArray *causes,
			   struct snapshot *snapshot);
