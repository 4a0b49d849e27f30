/*
 * Plans the next tracing window (a brief period with probes on) from each GPU's step timing and
 * from what earlier windows recorded.
 */
#include "collect/gpu_tracing_schedule.h"

#include <math.h>

/*
 * Above this allocation rate, GPU tensors are not traced while the memory kept between steps is
 * flat, since tracing would cost much and find nothing.
 */
#define BUSY_REQUESTS_PER_S 5000
/* The step time assumed if memory use does not cycle, or cycles faster than it is read. */
#define ASSUMED_STEP_S 0.25
#define SHORTEST_STEP_S 0.02
/*
 * How many steps to watch for frees: a tensor from one step often lives until the end of the next.
 */
#define WATCHED_STEPS 2.25
/*
 * One block that is still live after a tracing window may be chance, so a window records for long
 * enough to catch two or three.
 */
#define SOUGHT_STEPS 2
#define SOUGHT_BLOCKS 2.5
#define LEAST_CAUGHT_BLOCKS 2
/*
 * When the memory kept between steps rises, the search waits up to PILE_PATIENCE_S to learn which
 * block sizes grow. The rise is forgotten RISE_MEMORY_S after it was last seen.
 */
#define PILE_PATIENCE_S 8.0
#define RISE_MEMORY_S 15.0
/*
 * The blocks left live by a tracing window explain the growth between steps only if the two rates
 * agree within this factor.
 */
#define RATE_TOLERANCE 2.0
#define MAX_DOUBLINGS 4
/*
 * After this many tracing windows that explained too little of the growth, blocks of every size get
 * a stack.
 */
#define MISSES_BEFORE_WIDENING 2

/*
 * A tracing window of this many steps, wherever it starts, covers the ends of three backward
 * passes, and so two whole steps.
 */
#define TRACED_STEPS 3.5
/*
 * Tracing steps would delay the search for a leak, so it starts only after the memory kept between
 * steps has been flat for this long.
 */
#define LEVEL_BEFORE_TRACE_S 5.0

/* The figures of all of a process's GPUs together. */
struct overview {
	double step_s, step_requests;
	struct floor_rise rise;
};

static struct overview overview_of(const GArray *caches)
{
	struct overview all = {0};
	bool lacks_pile = false;

	array_for_each(const struct gpu_cache, cache, caches) {
		const struct step_timing_summary *step_timing = &cache->reading.step_timing;
		const struct pile *pile = &cache->reading.pile;

		all.step_s = MAX(all.step_s, step_timing->step_s);
		all.step_requests += step_timing->step_allocations;
		all.rise.requests_per_s += step_timing->allocations_per_s;
		all.rise.bytes_per_s += step_timing->rise_bytes_per_s;
		all.rise.classes |= pile->classes;
		lacks_pile |= step_timing->rise_bytes_per_s > 0 && !pile->classes;
		if (pile->block_bytes && step_timing->rise_bytes_per_s > 0)
			all.rise.block_interval_s =
				MAX(all.rise.block_interval_s,
				    (double)pile->block_bytes /
					    (step_timing->rise_bytes_per_s * pile->share));
	}
	if (lacks_pile)
		all.rise.classes = 0;
	return all;
}

/*
 * The allocation rate by which a busy job's tracing windows are timed, or 0 if the job is not busy.
 * While memory rises it is the rate during that rise, so that a window's rate of growth can be
 * compared with the rise's, however fast the job ran during the window.
 */
static double busy_requests_per_s(const struct window_plan *window_plan, const struct overview *all)
{
	const struct floor_rise *rise =
		window_plan->rising_since_s > 0 ? &window_plan->rise : &all->rise;

	return rise->requests_per_s > BUSY_REQUESTS_PER_S ? rise->requests_per_s : 0;
}

/* How long a step takes at the allocation rate by which tracing windows are timed. */
static double planned_step_s(const struct overview *all, double requests_per_s)
{
	double step_s = requests_per_s > 0 ? all->step_requests / requests_per_s : all->step_s;

	return step_s > 0 ? MAX(step_s, SHORTEST_STEP_S) : ASSUMED_STEP_S;
}

static void follow_rise(struct window_plan *window_plan, double now_s, struct floor_rise rise)
{
	window_plan->now_s = now_s;
	if (rise.bytes_per_s > 0) {
		if (!rise.classes && window_plan->rise.classes) {
			rise.classes = window_plan->rise.classes;
			rise.block_interval_s = window_plan->rise.block_interval_s;
		}
		window_plan->rise = rise;
		window_plan->rose_s = now_s;
		if (window_plan->rising_since_s == 0)
			window_plan->rising_since_s = now_s;
	} else if (now_s - window_plan->rose_s > RISE_MEMORY_S) {
		window_plan->rise = (struct floor_rise){0};
		window_plan->rising_since_s = 0;
		window_plan->has_begun_seeking = window_plan->has_found = false;
		window_plan->longer_watches = window_plan->misses = 0;
	}
}

/*
 * Adjusts the plan to the result of the last tracing window. Returns whether the next windows will
 * differ so much that earlier results cannot be combined with them.
 */
static bool learn(struct window_plan *window_plan, const struct window_result *caught)
{
	window_plan->has_found = false;
	if (caught->bytes_per_s < window_plan->rise.bytes_per_s / RATE_TOLERANCE)
		return ++window_plan->misses == MISSES_BEFORE_WIDENING;
	if (caught->bytes_per_s > window_plan->rise.bytes_per_s * RATE_TOLERANCE)
		return window_plan->longer_watches++ < MAX_DOUBLINGS;
	window_plan->has_found = caught->blocks >= LEAST_CAUGHT_BLOCKS;
	return false;
}

static u64 doubled_ns(double seconds, u32 doublings)
{
	return (u64)(ldexp(seconds, (int)MIN(doublings, MAX_DOUBLINGS)) * NS_PER_S);
}

bool window_plan_update(struct window_plan *window_plan, double now_s, const GArray *caches,
			const struct window_result *caught, struct aim *out)
{
	struct overview all = overview_of(caches);
	const struct floor_rise *rise = &window_plan->rise;
	bool was_seeking = window_plan->has_begun_seeking;
	/* Learn before the rise is updated: `caught` was computed with its old allocation rate. */
	bool has_new_plan = was_seeking && caught && learn(window_plan, caught);

	follow_rise(window_plan, now_s, all.rise);
	window_plan->has_begun_seeking |=
		window_plan->rising_since_s > 0 &&
		(rise->classes || now_s - window_plan->rising_since_s > PILE_PATIENCE_S);
	double requests_per_s = busy_requests_per_s(window_plan, &all);
	double step_s = planned_step_s(&all, requests_per_s);
	double steps = MAX(ceil(SOUGHT_BLOCKS * rise->block_interval_s / step_s), SOUGHT_STEPS);

	*out = (struct aim){
		.record_ns = doubled_ns(step_s * (window_plan->has_begun_seeking ? steps : 1),
					window_plan->misses),
		.watch_ns = doubled_ns(step_s * WATCHED_STEPS, window_plan->longer_watches),
		.requests_per_s = requests_per_s,
		.is_seeking = window_plan->has_begun_seeking && !window_plan->has_found,
		.is_resting = requests_per_s > 0 && !window_plan->has_begun_seeking,
	};
	if (rise->classes && window_plan->misses < MISSES_BEFORE_WIDENING)
		out->skipped_classes = ~rise->classes;
	return has_new_plan || (window_plan->has_begun_seeking && !was_seeking);
}

/* With accumulated gradients the highest peak comes only every few steps. */
void window_plan_trace_peak(struct window_plan *window_plan, const GArray *caches,
			    struct step_knowledge known, bool has_new_window, struct aim *aim)
{
	aim->has_seen_steps = known.has_trace;
	if (window_plan->level_since_s == 0 || window_plan->rising_since_s > 0)
		window_plan->level_since_s = window_plan->now_s;
	if (!known.lacks_trace)
		window_plan->short_traces = 0;
	else if (window_plan->is_tracing && has_new_window)
		window_plan->short_traces++;
	window_plan->is_tracing =
		known.lacks_trace && window_plan->short_traces <= MAX_DOUBLINGS &&
		window_plan->now_s - window_plan->level_since_s >= LEVEL_BEFORE_TRACE_S;
	if (!window_plan->is_tracing)
		return;
	struct overview all = overview_of(caches);
	/* With no backward pass, the trace counts its steps by their length on the clock. */
	double step_s = MAX(planned_step_s(&all, aim->requests_per_s), all.step_s);

	aim->record_ns = doubled_ns(step_s * TRACED_STEPS, window_plan->short_traces);
	aim->is_tracing = true;
	aim->skipped_classes = 0;
	aim->is_resting = false;
	aim->is_seeking = !known.has_trace;
}
