/*
 * Chooses what the next *window*, a brief period in which a job's GPU tensors are traced, covers. A
 * window shorter than a step would see only activations survive, so it records whole steps and then
 * watches the next two. While a GPU's *floor* (the memory kept between steps) rises, only blocks of
 * the growing sizes are given a stack. This file does no I/O and reads no clock.
 */
#pragma once

#include "collect/gpu_caches.h"
#include "probe/budget.h"
#include "tracker/intermittent_tracing.h"

/* The growth of the memory that all of a process's GPUs keep between steps. */
struct floor_rise {
	double bytes_per_s;
	double requests_per_s;   /* tensor allocations, over the same period as `bytes_per_s` */
	double block_interval_s; /* time between two leaked blocks of the growing sizes */
	u64 classes;             /* a bit for each size_class() that grows; 0 if not known */
};

/* The plan for one process's next period of GPU tensor tracing. Initialise it to zero. */
struct window_plan {
	double now_s;
	/*
	 * When the GPU memory kept between steps began to rise (0 if it is not rising), and when it
	 * was last seen rising.
	 */
	double rising_since_s, rose_s;
	struct floor_rise rise; /* as last seen; on a busy machine not every reading shows it */
	bool has_begun_seeking, has_found;
	/* How many tracing windows left far more bytes live than the GPU's growth explains. */
	u32 longer_watches;
	/* How many tracing windows left far too few bytes live to explain that growth. */
	u32 misses;
	double level_since_s; /* when GPU memory was last rising, or the first reading */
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
 * Call it after window_plan_update(). While no GPU's memory grows between steps and a peak has not
 * been traced, it lengthens the tracing window to several whole steps. `has_new_window` says that a
 * window has ended since the last call.
 */
void window_plan_trace_peak(struct window_plan *window_plan, const GArray *caches,
			    struct step_knowledge known, bool has_new_window, struct aim *aim);
