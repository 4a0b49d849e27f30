/*
 * Counts each event source's cost against the slowdown budget, and chooses how closely it is
 * traced: exactly, by sampling or in brief windows. budget.h defines the terms.
 */
#include "probe/budget.h"

#include <math.h>

/* Probe costs are measured with warm caches. A real job loses this many times as much. */
#define COLD_FACTOR 1.5
/*
 * The fraction of the slowdown limit to plan for. It allows for COLD_FACTOR and leaves a quarter
 * for bursts.
 */
#define PLANNED_PART (0.75 / COLD_FACTOR)

/*
 * Amounts of unused probe time (credit), in seconds: N means what `total_share` allows in N
 * seconds.
 */
#define FIRST_CREDIT_S 0.35
#define FIRST_HOOK_CREDIT_S 0.1
#define LOW_CREDIT_S 0.25
#define MAX_CREDIT_S 4.0
#define FIRST_STEPS_CREDIT_S 12.0

/* Fractions of `total_share`, from here to LONE_CALL_PART. */
#define WINDOW_PART 0.15
/*
 * Tracing windows on tensors get more, so that one can span several steps of a job and show what
 * each step keeps.
 */
#define TENSOR_WINDOW_PART 0.3
/*
 * Tracing windows that span whole steps (see struct aim) get a large part while they search for the
 * line behind growth on a GPU, and a small part otherwise.
 */
#define SEEKING_WINDOW_PART 0.6
#define AIMED_WINDOW_PART 0.1
/* With cudaMallocAsync, only the stacks of driver calls identify the allocating line. */
#define DRIVER_STACKS_PART 0.4
#define FREE_WINDOW_PART 0.15
#define THINNED_PART 0.08
#define FAULT_PART 0.6
#define CALL_PART 0.25
#define LONE_CALL_PART 0.6

/*
 * A process's initial credit is an advance. It is deducted over this period, so that the slowdown
 * limit holds from the start.
 */
#define REPAYING_NS NS_PER_S
#define RECENT_NS (100 * NS_PER_MS)
#define OVERHEAD_NS (5 * NS_PER_S)
/*
 * The slowdown is averaged over at least this long, since a process's first milliseconds are not
 * typical.
 */
#define LEAST_OVERHEAD_NS (0.5 * NS_PER_S)
#define THINNING_PERIOD_NS (50 * NS_PER_MS)
#define WINDOW_GAP_NS (2 * NS_PER_S)
#define WINDOW_NS NS_PER_S
#define DEBT_SLACK_NS (10 * NS_PER_MS)
#define CALM_NS (5 * NS_PER_S)
/*
 * A fault or system call is itself slow, so a hook never takes more than this fraction of a job's
 * time.
 */
#define MAX_HOOK_COST_SHARE 0.3
/*
 * If another process has just opened a tracing window, this process may open its own after only
 * this fraction of its usual gap.
 */
#define INVITED_GAP_PART 0.5
/*
 * A tracing window that spans whole steps ends early once its cost reaches what SEEKING_WINDOW_PART
 * of the initial budget allows in this time.
 */
#define MAX_AIMED_WINDOW_NS (90 * NS_PER_S)
#define RECORDING_PART (2.0 / 3)
/*
 * A tracing window that spans whole steps also ends after this many times its planned duration, as
 * when the job pauses.
 */
#define STALLED_FACTOR 8
/*
 * Recording all of a job's tensors costs up to this many times as much as a planned tracing window
 * (see struct aim).
 */
#define UNAIMED_FACTOR 3
#define MAX_SHIFT 30
#define MAX_TENSOR_SHIFT 22

double budget_share_of_pct(double max_overhead_pct)
{
	return max_overhead_pct / 100 * PLANNED_PART;
}

double budget_pct_of_share(double share)
{
	/*
	 * `share` is a fraction of the slowed run, but the slowdown is relative to the unprobed
	 * run.
	 */
	return 100 * COLD_FACTOR * share / (1 - MIN(share, 0.99));
}

static double credit_of(const struct budget *budget, double seconds)
{
	return budget->total_share * seconds * NS_PER_S;
}

static bool is_hook(enum source source)
{
	return source >= UPROBE_SOURCE_COUNT;
}

void budget_start_spending(struct budget *budget, bool is_starting)
{
	budget->credit_ns = credit_of(budget, is_starting ? MAX_CREDIT_S : FIRST_CREDIT_S);
	budget->repaying_ns = is_starting ? 0 : REPAYING_NS;
}

void budget_start(struct budget *budget, double max_overhead_pct, u64 now_ns)
{
	double share = budget_share_of_pct(max_overhead_pct);

	*budget = (struct budget){.total_share = share, .first_share = share, .last_ns = now_ns};
	budget_start_spending(budget, false);
	for (int i = 0; i < SOURCE_COUNT; i++)
		budget->sources[i] =
			(struct source_budget){.since_ns = now_ns,
					       .thinned_ns = now_ns,
					       .credit_ns = credit_of(budget, FIRST_HOOK_CREDIT_S)};
}

void budget_expect_burst(struct budget *budget, enum source hook)
{
	budget->sources[hook].credit_ns = credit_of(budget, MAX_CREDIT_S);
}

void budget_expect_start(struct budget *budget)
{
	for (int i = UPROBE_SOURCE_COUNT; i < SOURCE_COUNT; i++)
		budget_expect_burst(budget, i);
}

void budget_expect_first_steps(struct budget *budget)
{
	budget->first_steps_ns = credit_of(budget, FIRST_STEPS_CREDIT_S);
}

/*
 * GPU tensors in a job's first steps have a separate allowance, so their cost turns no other probes
 * off.
 */
static bool is_in_first_steps(const struct budget *budget, enum source source)
{
	return source == SOURCE_DEVICE_TENSORS && budget->first_steps_ns > 0 &&
	       budget->sources[source].level == LEVEL_EXACT &&
	       !budget->sources[source].aim.has_seen_steps;
}

void budget_rest(struct budget *budget)
{
	budget->is_resting = true;
	for (int i = 0; i < SOURCE_COUNT; i++)
		if (i != SOURCE_DRIVER)
			budget->sources[i] = (struct source_budget){.level = LEVEL_OFF};
}

static double share_of(const struct source_budget *source)
{
	return source->trap_share + source->work_share;
}

static bool is_aimed(const struct aim *aim)
{
	return aim->record_ns;
}

static double window_share(const struct budget *budget, const struct source_budget *source)
{
	bool is_tensors = source == &budget->sources[SOURCE_HOST_TENSORS] ||
			  source == &budget->sources[SOURCE_DEVICE_TENSORS];

	if (is_aimed(&source->aim))
		return budget->total_share *
		       (source->aim.is_seeking ? SEEKING_WINDOW_PART : AIMED_WINDOW_PART);
	return budget->total_share * (is_tensors ? TENSOR_WINDOW_PART : WINDOW_PART);
}

/*
 * A gap between tracing windows makes up for the last window's cost. The part of a gap that has
 * passed did so at the old limit, and only the remaining cost is made up for at the new one.
 */
void budget_set_limit(struct budget *budget, double max_overhead_pct)
{
	double share = budget_share_of_pct(max_overhead_pct);

	for (int i = 0; i < SOURCE_COUNT && share < budget->total_share; i++) {
		struct source_budget *source = &budget->sources[i];
		double repaid_ns =
			window_share(budget, source) * (double)(budget->last_ns - source->since_ns);

		if (source->level == LEVEL_OFF)
			source->spent_ns = MAX(
				source->spent_ns - repaid_ns * (1 - share / budget->total_share),
				0);
	}
	budget->total_share = share;
}

/*
 * The fraction of wall time that tracing windows take from `total_share`. The first
 * FREE_WINDOW_PART is not counted, since it is paid from the quarter of the slowdown limit that
 * PLANNED_PART leaves unplanned.
 */
static double all_windows_share(const struct budget *budget)
{
	double share = -FREE_WINDOW_PART * budget->total_share;

	for (int i = 0; i < SOURCE_COUNT && !budget->is_resting; i++)
		if (level_is_windowed(budget->sources[i].level))
			share += window_share(budget, &budget->sources[i]);
	return MAX(share, 0);
}

/* The fraction of wall time that the fault or system call hook may take in the long run. */
static double hook_share(const struct budget *budget, enum source source)
{
	if (source == SOURCE_PAGES)
		return MIN(budget->total_share * FAULT_PART,
			   budget->total_share - all_windows_share(budget));
	return budget->total_share * (budget->hooks_only ? LONE_CALL_PART : CALL_PART);
}

/*
 * The fraction of wall time that is reserved for the fault and system call hooks and for tracing
 * windows. It is never saved up as credit.
 */
static double reserved_share(const struct budget *budget)
{
	double share = all_windows_share(budget);

	for (int i = UPROBE_SOURCE_COUNT; i < SOURCE_COUNT; i++)
		if (!level_is_windowed(budget->sources[i].level))
			share += MIN(budget->sources[i].trap_share, hook_share(budget, i));
	return share;
}

/*
 * The fraction of wall time that probes use continuously. A tracing window's cost is averaged over
 * the gap after it; all other costs are taken from the saved-up credit.
 */
static double steady_share(const struct budget *budget)
{
	double share = reserved_share(budget);

	for (int i = 0; i < SOURCE_COUNT; i++) {
		const struct source_budget *source = &budget->sources[i];

		if (is_hook(i))
			share += source->work_share;
		else if (!level_is_windowed(source->level) && !is_in_first_steps(budget, i))
			share += share_of(source);
	}
	return share;
}

static void enter(struct budget *budget, struct source_budget *source, enum level level, u64 now_ns)
{
	source->level = level;
	source->window_aim = level == LEVEL_RECORDING ? source->aim : (struct aim){0};
	/*
	 * The growing sizes may be the smallest tensors, so a tracing window that is limited to
	 * those sizes records every such block.
	 */
	if (!is_hook(source - budget->sources))
		source->interval_shift = level == LEVEL_EXACT || source->window_aim.skipped_classes
						 ? 0
						 : SAMPLED_SHIFT;
	source->since_ns = now_ns;
}

static void take_hook_charge(struct budget *budget, enum source index, const struct charge *charge,
			     double elapsed_ns)
{
	struct source_budget *hook = &budget->sources[index];

	budget->credit_ns -= charge->work_ns;
	hook->stacks_ns += charge->work_ns;
	if (level_is_windowed(hook->level))
		hook->spent_ns += charge->trap_ns;
	else
		hook->credit_ns = MIN(hook->credit_ns - charge->trap_ns +
					      hook_share(budget, index) * elapsed_ns,
				      credit_of(budget, MAX_CREDIT_S));
}

static void take_progress(struct source_budget *source, const struct charge *charge,
			  double elapsed_ns)
{
	double requests_per_s = source->timed_requests_per_s;
	double own_ns = MAX(elapsed_ns - charge->trap_ns - charge->work_ns, 0);

	if (requests_per_s > 0)
		own_ns = (double)charge->requests / requests_per_s * NS_PER_S;
	if (source->level == LEVEL_RECORDING)
		source->recorded_ns += own_ns;
	else if (source->level == LEVEL_WATCHING)
		source->watched_ns += own_ns;
}

static void take_charges(struct budget *budget, const struct charge *charges, double elapsed_ns)
{
	double recent = 1 - exp(-elapsed_ns / RECENT_NS), kept = exp(-elapsed_ns / OVERHEAD_NS);
	double repaying_ns = MIN(budget->repaying_ns, elapsed_ns);

	budget->repaying_ns -= repaying_ns;
	budget->credit_ns -= credit_of(budget, FIRST_CREDIT_S) * repaying_ns / REPAYING_NS;
	budget->overhead_sum *= kept;
	budget->overhead_weight = budget->overhead_weight * kept + elapsed_ns;

	budget->credit_ns += (budget->total_share - reserved_share(budget)) * elapsed_ns;
	for (int i = 0; i < SOURCE_COUNT; i++) {
		struct source_budget *source = &budget->sources[i];
		double cost_ns = charges[i].trap_ns + charges[i].work_ns;

		source->trap_share +=
			(charges[i].trap_ns / elapsed_ns - source->trap_share) * recent;
		source->work_share +=
			(charges[i].work_ns / elapsed_ns - source->work_share) * recent;
		budget->overhead_sum += cost_ns;
		if (is_hook(i))
			take_hook_charge(budget, i, &charges[i], elapsed_ns);
		else if (level_is_windowed(source->level))
			source->spent_ns += cost_ns;
		else if (is_in_first_steps(budget, i))
			budget->first_steps_ns -= cost_ns;
		else
			budget->credit_ns -= cost_ns;
		if (charges[i].counting)
			take_progress(source, &charges[i], elapsed_ns);
	}
	budget->sources[SOURCE_DRIVER].stacks_ns += charges[SOURCE_DRIVER].work_ns;
	budget->credit_ns = MIN(budget->credit_ns, credit_of(budget, MAX_CREDIT_S));
}

/*
 * Adjusts the sampling of stacks. When little of the budget is left, fewer faults, mappings and
 * stream-ordered GPU blocks get a stack.
 */
static void thin(struct budget *budget, struct source_budget *source, double share, u8 first_shift,
		 u64 now_ns)
{
	double allowed_ns = budget->total_share * share * (double)(now_ns - source->thinned_ns);
	double excess = source->stacks_ns / allowed_ns;

	if (now_ns - source->thinned_ns < THINNING_PERIOD_NS && budget->credit_ns > 0)
		return;
	if (excess > 1 && budget->credit_ns < credit_of(budget, MAX_CREDIT_S / 2))
		source->interval_shift = MIN(
			MAX(source->interval_shift, first_shift) + ceil(log2(excess)), MAX_SHIFT);
	else if (excess < 0.4)
		source->interval_shift =
			source->interval_shift > first_shift + 1 ? source->interval_shift - 1 : 0;
	source->stacks_ns = 0;
	source->thinned_ns = now_ns;
}

/*
 * Samples fewer tensors, and returns the fraction of wall time that this saves. Tensors are large,
 * so at the usual rate nearly all of them get a stack. If the traps alone fit the budget, a rough
 * estimate is better than none, unless tracing windows that span whole steps are available.
 */
static double thin_tensors(struct budget *budget, struct source_budget *source, u64 now_ns)
{
	if (source->interval_shift >= MAX_TENSOR_SHIFT ||
	    source->trap_share > budget->total_share || is_aimed(&source->aim))
		return 0;
	if (now_ns - source->since_ns > THINNING_PERIOD_NS / 4) {
		source->interval_shift++;
		source->since_ns = now_ns;
	}
	return source->work_share;
}

static void shed_hook(struct budget *budget, struct source_budget *hook, u64 now_ns)
{
	enter(budget, hook, LEVEL_OFF, now_ns);
	hook->spent_ns = MAX(-hook->credit_ns, 0);
	hook->sheds++;
	hook->credit_ns = credit_of(budget, LOW_CREDIT_S);
}

/*
 * Limits the fault hook and the system call hook to brief tracing windows, where that would lower
 * the hook's cost. Returns whether either was limited.
 */
static bool shed_dear_hooks(struct budget *budget, u64 now_ns)
{
	bool any = false;

	for (int i = UPROBE_SOURCE_COUNT; i < SOURCE_COUNT; i++) {
		struct source_budget *hook = &budget->sources[i];

		if (!level_is_windowed(hook->level) &&
		    hook->trap_share > window_share(budget, hook)) {
			shed_hook(budget, hook, now_ns);
			any = true;
		}
	}
	return any;
}

static void step_down(struct budget *budget, u64 now_ns)
{
	double share = steady_share(budget), negligible = budget->total_share / 20;
	bool broke = budget->credit_ns <= 0;

	budget->without_extras |=
		share > budget->total_share &&
		share_of(&budget->sources[SOURCE_DRIVER]) > budget->total_share / 2;

	for (int i = 0; i < BLOCK_SOURCE_COUNT && share > budget->total_share; i++) {
		struct source_budget *source = &budget->sources[i];

		if (level_is_windowed(source->level) || share_of(source) < negligible ||
		    is_in_first_steps(budget, i))
			continue;
		/*
		 * Turn off the fault and system call hooks first: a page scan works without them,
		 * but only these probes find GPU tensors.
		 */
		if (broke && i == SOURCE_DEVICE_TENSORS && shed_dear_hooks(budget, now_ns)) {
			budget->credit_ns = 0;
		} else if (broke) {
			share -= share_of(source);
			enter(budget, source, LEVEL_OFF, now_ns);
			source->spent_ns = -budget->credit_ns;
			source->sheds++;
			/*
			 * The overspent time delays this event source's first tracing window, so
			 * the other sources do not have to make up for it.
			 */
			budget->credit_ns = 0;
		} else if (source->level == LEVEL_EXACT) {
			share -= source->work_share;
			enter(budget, source, LEVEL_SAMPLED, now_ns);
		} else if (i != SOURCE_HEAP) {
			share -= thin_tensors(budget, source, now_ns);
		}
	}
	if (broke && budget->credit_ns == 0)
		budget->credit_ns = credit_of(budget, LOW_CREDIT_S / 4);
}

static double window_limit_ns(const struct budget *budget, const struct source_budget *source)
{
	return window_share(budget, source) * WINDOW_GAP_NS;
}

static bool was_calm(const struct budget *budget, const struct source_budget *source)
{
	if (is_aimed(&source->window_aim))
		return steady_share(budget) +
			       UNAIMED_FACTOR * source->spent_ns /
				       MAX(source->recorded_ns + source->watched_ns, 1) <
		       budget->total_share;
	return source->spent_ns < window_limit_ns(budget, source) &&
	       steady_share(budget) + source->spent_ns / WINDOW_NS < budget->total_share;
}

static void end_window(struct budget *budget, struct source_budget *source, u64 now_ns)
{
	bool calm = was_calm(budget, source);

	if (source->window_aim.is_tracing) {
		source->traces_ns += source->spent_ns;
		source->spent_ns = 0;
	}
	/*
	 * Each time an event source is limited to brief windows, it needs twice as many cheap
	 * windows in a row (up to 16) before it is traced continuously again.
	 */
	source->calm_windows = calm ? source->calm_windows + 1 : 0;
	if (source->calm_windows >= 1U << MIN(MAX(source->sheds, 1) - 1, 4)) {
		source->calm_windows = 0;
		enter(budget, source, LEVEL_SAMPLED, now_ns);
	} else {
		enter(budget, source, LEVEL_OFF, now_ns);
	}
}

/*
 * How much longer a tracing window that spans whole steps may go on recording, or watching frees.
 * The limit is in the job's time or in cost, whichever is less.
 */
static double aimed_part_left_ns(const struct budget *budget, const struct source_budget *source)
{
	double limit_ns = budget->first_share * SEEKING_WINDOW_PART * MAX_AIMED_WINDOW_NS;
	const struct aim *aim = &source->window_aim;

	if (source->level == LEVEL_RECORDING)
		return MIN((double)aim->record_ns - source->recorded_ns,
			   limit_ns * RECORDING_PART - source->spent_ns);
	return MIN((double)aim->watch_ns - source->watched_ns, limit_ns - source->spent_ns);
}

static void step_aimed_window(struct budget *budget, struct source_budget *source, u64 now_ns)
{
	const struct aim *aim = &source->window_aim;
	bool has_stalled = now_ns - source->since_ns >
			   WINDOW_NS + STALLED_FACTOR * (aim->record_ns + aim->watch_ns);
	bool has_its_trace = source->level == LEVEL_RECORDING && aim->is_tracing &&
			     !source->aim.is_tracing && source->aim.has_seen_steps;

	if (aimed_part_left_ns(budget, source) > 0 && !has_stalled && !has_its_trace)
		return;
	if (source->level == LEVEL_RECORDING)
		source->level = LEVEL_WATCHING;
	else
		end_window(budget, source, now_ns);
}

/*
 * Decides when the next tracing window opens. Ranks that run in lock step all wait for any rank
 * that a window slows, so they open their windows together. A rank that opens one early lengthens
 * its next gap by the same time.
 */
static void step_gap(struct budget *budget, struct source_budget *source,
		     const struct charge *charge, u64 now_ns)
{
	/*
	 * The cost of tracing a step's peak does not delay a tracing window that searches for a
	 * leak. It delays the next window of any other kind.
	 */
	double traces_ns =
		source->aim.is_seeking && !source->aim.is_tracing ? 0 : source->traces_ns;
	double gap_ns =
		MAX((source->spent_ns + traces_ns) / window_share(budget, source), WINDOW_GAP_NS) +
		source->owed_ns;
	double waited_ns = (double)(now_ns - source->since_ns);
	/*
	 * Random jitter keeps tracing windows from always covering the same part of the job's loop.
	 */
	bool is_due = charge->is_invited ? waited_ns >= gap_ns * INVITED_GAP_PART
					 : waited_ns >= gap_ns && g_random_double() <= 0.2;

	if (charge->closing || source->aim.is_resting || !is_due)
		return;
	source->traces_ns -= traces_ns;
	source->owed_ns = MAX(gap_ns - waited_ns, 0);
	source->spent_ns = source->recorded_ns = source->watched_ns = 0;
	source->timed_requests_per_s = source->aim.requests_per_s;
	enter(budget, source, LEVEL_RECORDING, now_ns);
}

static void step_windows(struct budget *budget, struct source_budget *source,
			 const struct charge *charge, u64 now_ns)
{
	double used = source->spent_ns / window_limit_ns(budget, source);

	if (source->level == LEVEL_OFF) {
		step_gap(budget, source, charge, now_ns);
		return;
	}
	if (is_aimed(&source->window_aim)) {
		step_aimed_window(budget, source, now_ns);
		return;
	}
	if (!charge->counting)
		source->since_ns = now_ns;
	double progress = MAX(used, (double)(now_ns - source->since_ns) / WINDOW_NS);

	if (progress >= 1)
		end_window(budget, source, now_ns);
	else if (progress >= 1.0 / 3)
		source->level = LEVEL_WATCHING;
}

static void step_up(struct budget *budget, struct source_budget *source, u64 now_ns)
{
	/* A stack for every block makes an event source cost several times as much as its traps. */
	bool affords_exact = steady_share(budget) + 6 * source->trap_share < budget->total_share;
	bool affords_more = source->interval_shift > SAMPLED_SHIFT &&
			    steady_share(budget) + source->work_share < budget->total_share;

	/*
	 * To trace the peak of a step, tensors must be sampled at the usual rate. If that costs too
	 * much, the probes are later limited to brief windows, and one of those traces the steps.
	 */
	if (source->aim.is_tracing)
		source->interval_shift = SAMPLED_SHIFT;
	if (now_ns - source->since_ns <= CALM_NS)
		return;
	if (affords_exact)
		enter(budget, source, LEVEL_EXACT, now_ns);
	else if (affords_more)
		source->interval_shift--;
	source->since_ns = now_ns;
}

void budget_step(struct budget *budget, const struct charge charges[SOURCE_COUNT], u64 now_ns)
{
	if (now_ns <= budget->last_ns)
		return;
	take_charges(budget, charges, (double)(now_ns - budget->last_ns));
	budget->last_ns = now_ns;
	if (!budget->total_share)
		return;

	for (int i = UPROBE_SOURCE_COUNT; i < SOURCE_COUNT && !budget->is_resting; i++) {
		struct source_budget *hook = &budget->sources[i];

		if (level_is_windowed(hook->level))
			step_windows(budget, hook, &charges[i], now_ns);
		else if (hook->credit_ns < 0)
			shed_hook(budget, hook, now_ns);
		thin(budget, hook, THINNED_PART, i == SOURCE_PAGES ? CHUNK_BITS : SMALL_PAGE_BITS,
		     now_ns);
	}
	thin(budget, &budget->sources[SOURCE_DRIVER], DRIVER_STACKS_PART, SAMPLED_SHIFT, now_ns);
	if (budget->credit_ns < credit_of(budget, LOW_CREDIT_S))
		step_down(budget, now_ns);
	/*
	 * Driver calls and mappings can overspend when no probes are left to turn off, so the
	 * deficit is capped.
	 */
	budget->credit_ns = MAX(budget->credit_ns, -credit_of(budget, FIRST_CREDIT_S));
	for (int i = 0; i < BLOCK_SOURCE_COUNT && !budget->is_resting; i++) {
		if (level_is_windowed(budget->sources[i].level))
			step_windows(budget, &budget->sources[i], &charges[i], now_ns);
		else if (budget->sources[i].level == LEVEL_SAMPLED)
			step_up(budget, &budget->sources[i], now_ns);
	}
}

void budget_step_together(struct budget *budget, struct invitations *invitations,
			  struct charge charges[SOURCE_COUNT], u64 now_ns)
{
	bool was_off[SOURCE_COUNT];

	for (int i = 0; i < SOURCE_COUNT; i++) {
		was_off[i] = budget->sources[i].level == LEVEL_OFF;
		charges[i].is_invited = invitations->opened_in[i] &&
					invitations->round <= invitations->opened_in[i] + 1;
	}
	budget_step(budget, charges, now_ns);
	for (int i = 0; i < SOURCE_COUNT; i++)
		if (was_off[i] && budget->sources[i].level != LEVEL_OFF && !charges[i].is_invited)
			invitations->opened_in[i] = invitations->round;
}

u64 budget_slack_ns(const struct budget *budget)
{
	/*
	 * If the budget is still overspent after budget_step(), no probes were left to turn off, so
	 * checking again sooner would not help.
	 */
	double slack_ns = !budget->total_share    ? NS_PER_S
			  : budget->credit_ns < 0 ? DEBT_SLACK_NS
						  : budget->credit_ns;

	for (int i = 0; i < BLOCK_SOURCE_COUNT; i++) {
		const struct source_budget *source = &budget->sources[i];

		if (is_aimed(&source->window_aim))
			slack_ns = MIN(slack_ns, aimed_part_left_ns(budget, source));
		else if (source->level > LEVEL_OFF)
			slack_ns = MIN(slack_ns,
				       (window_limit_ns(budget, source) - source->spent_ns) / 2);
	}
	return (u64)MAX(slack_ns, 0);
}

u64 budget_hook_slack_ns(const struct budget *budget)
{
	double slack_ns = NS_PER_S;

	for (int i = UPROBE_SOURCE_COUNT; budget->total_share && i < SOURCE_COUNT; i++) {
		const struct source_budget *hook = &budget->sources[i];
		double left_ns = level_is_windowed(hook->level)
					 ? window_limit_ns(budget, hook) - hook->spent_ns
					 : hook->credit_ns;

		if (hook->level != LEVEL_OFF)
			slack_ns = MIN(slack_ns, left_ns / MAX_HOOK_COST_SHARE);
	}
	return (u64)MAX(slack_ns, 0);
}

double budget_overhead_pct(const struct budget *budget)
{
	return budget_pct_of_share(budget->overhead_sum /
				   MAX(budget->overhead_weight, LEAST_OVERHEAD_NS));
}

bool budget_is_in_use(const struct budget *budget)
{
	return budget->total_share &&
	       budget->overhead_sum > budget->overhead_weight * budget->total_share / 10;
}
