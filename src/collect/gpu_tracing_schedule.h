/*
 * Chooses what the next window on a job's GPU tensors covers. A window shorter than a step would
 * see only activations survive, so it records whole steps and then watches the next two. While a
 * floor rises, only blocks of the growing sizes are given a stack. This file does no I/O and reads
 * no clock.
 */
#pragma once

#include "collect/gpu_caches.h"
#include "probe/budget.h"
#include "tracker/intermittent_tracing.h"

/* All zeros at first. */
struct window_plan {
	double now_s, requests_per_s;
	double rising_since_s, rose_s; /* the first is 0 while every floor is level */
	double rise_bytes_per_s;
	bool has_begun_seeking, has_found;
	u32 longer_watches;   /* windows whose surviving bytes far exceeded the floor's gain */
	u32 misses;           /* windows whose surviving bytes fell far short of it */
	double level_since_s; /* when a floor was last rising, or the time of the first reading */
	bool is_tracing;      /* the next window is to trace whole steps, for their peak */
	u32 short_traces;     /* how many such windows in a row missed the peak */
};

/*
 * `caches` is an array of struct gpu_cache. `caught` is the result of the window that has ended
 * since the last call, or NULL. Returns whether the results of earlier windows are out of date, and
 * must be dropped.
 */
bool window_plan_update(struct window_plan *window_plan, double now_s, const GArray *caches,
			const struct window_result *caught, struct aim *out);
/*
 * Call it after window_plan_update(). While the floors are level and a peak has no trace, it
 * lengthens the window to several whole steps. `has_new_window` says that a window has ended since
 * the last call.
 */
void window_plan_trace_peak(struct window_plan *window_plan, const GArray *caches,
			    struct step_knowledge known, bool has_new_window, struct aim *aim);
