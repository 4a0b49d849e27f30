/*
 * The policy that keeps one process's slowdown within its limit. It only makes decisions, which the
 * governor applies. docs/internals.md has a diagram of its states. It uses two units:
 *
 * A *share* is a fraction of the job's wall time. Probes may take `total_share` in the long run.
 * *Credit* is time that probes were allowed to take but did not, and it covers bursts. When credit
 * runs low, a source is sampled. When it runs out, the source is *shed*: it is recorded only in
 * short windows.
 *
 * Here a *hook* is the page fault source or the system call source. The other sources are uprobes.
 */
#pragma once

#include "base/base.h"
#include "bpf/abi.h"

/* The slowdown that is allowed, in percent; all zeros for no limit. */
struct overhead_limit {
	double first_pct; /* in a process's first minute */
	double later_pct;
};

#define FIRST_MINUTE_NS (60 * NS_PER_S)

static inline double overhead_limit_pct(const struct overhead_limit *limit, u64 age_ns)
{
	return age_ns < FIRST_MINUTE_NS ? limit->first_pct : limit->later_pct;
}

enum level {
	LEVEL_EXACT,
	LEVEL_SAMPLED,
	LEVEL_OFF,       /* probes are off, between brief tracing windows */
	LEVEL_RECORDING, /* a tracing window's first part: new blocks are recorded */
	LEVEL_WATCHING,  /* its second part: frees only */
};

/*
 * An *aimed* window traces a job's GPU tensors for whole steps. This is what it must cover, as
 * learnt from the allocator's own counters. It is all zeros if nothing is known, and the window
 * then has the usual short length.
 */
struct aim {
	u64 record_ns; /* how long a window records new tensors: one step of the job, or more */
	u64 watch_ns;  /* how long it then watches their frees */
	u64 skipped_classes; /* a bit for each size_class() that is not growing */
	/*
	 * The job's usual rate of tensor allocations. The times above are measured by counting
	 * allocations at this rate, because probes delay some jobs but only shorten others' wait
	 * for the GPU. If it is 0, the times are wall time minus the probes' cost.
	 */
	double requests_per_s;
	/* GPU memory grows and no line is known, so windows get more of the budget. */
	bool is_seeking;
	/* The job is busy and its GPU memory is flat, so it gets no tracing window. */
	bool is_resting;
	/*
	 * A whole step has been traced, so the extra allowance for first steps no longer applies.
	 */
	bool has_seen_steps;
	/* The peak of a step is to be traced, so all but the smallest tensors must be recorded. */
	bool is_tracing;
};

struct source_budget {
	enum level level;
	u8 interval_shift;
	double trap_share, work_share; /* recent fractions of wall time */
	double spent_ns;               /* the cost of the current or last tracing window */
	u64 since_ns;                  /* when this tracing window or level began */
	/*
	 * The time cut from the last gap between tracing windows, to open one together with another
	 * process. It is added to the next gap.
	 */
	double owed_ns;
	/* The cost of tracing steps' peaks, not yet made up for by a longer gap. */
	double traces_ns;
	double recorded_ns; /* the job's own time for which this window recorded blocks */
	/* The job's own time for which it then watched frees. Used only with an `aim`. */
	double watched_ns;
	double timed_requests_per_s; /* the `requests_per_s` of the current or last window's aim */
	u32 calm_windows, sheds;
	struct aim aim;        /* for the next window */
	struct aim window_aim; /* of the open window; all zeros outside one */
	/*
	 * For faults and mappings, `level` and this credit (unused probe time) cover only the hook
	 * itself, so that a burst of events turns no other probes off. The cost of capturing their
	 * stacks is taken from the process's credit.
	 */
	double credit_ns;
	double stacks_ns; /* the cost of stacks since the sampling rate was last reviewed */
	u64 thinned_ns;
};

struct budget {
	double total_share; /* 0 for no limit */
	double first_share; /* the initial `total_share` */
	double credit_ns;
	double repaying_ns; /* the time left in which the initial credit is deducted */
	double overhead_sum, overhead_weight;
	u64 last_ns;
	bool hooks_only;     /* this is a CPU's budget, whose only cost is the machine-wide hooks */
	bool is_resting;     /* all but the driver's probes are off, even for brief windows */
	bool without_extras; /* the probes on CUDA context switches are permanently off */
	struct source_budget sources[SOURCE_COUNT];
	double first_steps_ns; /* the credit left for recording every GPU tensor of a new job */
};

/*
 * What an event source, such as the heap, has cost the process since the last budget_step(), in
 * wall time.
 */
struct charge {
	double trap_ns, work_ns;
	u64 requests;  /* how many GPU tensors were allocated */
	bool counting; /* all of its probes are in place */
	bool closing;  /* some of its probes are still being detached */
	/*
	 * Another process has just begun to trace the same event source briefly, so this one may
	 * start its own tracing window early.
	 */
	bool is_invited;
};

/*
 * Lets several processes open their brief tracing windows at the same time. A *round* is one pass
 * in which the budget of every process is updated.
 */
struct invitations {
	u64 round; /* the number of the current pass, from 1 */
	/*
	 * For each event source, the last pass in which a process opened a tracing window without
	 * following another process; or 0.
	 */
	u64 opened_in[SOURCE_COUNT];
};

void budget_start(struct budget *budget, double max_overhead_pct, u64 now_ns);
/*
 * Sets the probe time (credit) that a process may spend at once. A command that is starting gets
 * the maximum.
 */
void budget_start_spending(struct budget *budget, bool is_starting);
/* Gives the fault or the system call hook the most probe time (credit) that it can save up. */
void budget_expect_burst(struct budget *budget, enum source hook);
/*
 * Gives the fault and system call hooks the most probe time (credit) that they can save up, for the
 * burst of events as a process starts.
 */
void budget_expect_start(struct budget *budget);
/*
 * Adds credit to record every GPU tensor of a job's first steps, where most jobs run out of memory.
 */
void budget_expect_first_steps(struct budget *budget);
/*
 * Changes the limit. An event source that no longer fits is traced less closely once the saved-up
 * credit runs out.
 */
void budget_set_limit(struct budget *budget, double max_overhead_pct);
/* Turns off all but the driver's probes, until the budget is started again. */
void budget_rest(struct budget *budget);
void budget_step(struct budget *budget, const struct charge charges[SOURCE_COUNT], u64 now_ns);
/* Like budget_step(), for one of several budgets whose tracing windows are to open together. */
void budget_step_together(struct budget *budget, struct invitations *invitations,
			  struct charge charges[SOURCE_COUNT], u64 now_ns);
/* How long the next budget_step() can wait, even if the process does nothing but hit probes. */
u64 budget_slack_ns(const struct budget *budget);
/* Like budget_slack_ns(), if the process did nothing but fault or make system calls. */
u64 budget_hook_slack_ns(const struct budget *budget);
double budget_overhead_pct(const struct budget *budget);
/*
 * Whether more than a tenth of the budget is in use, so that measuring the cost more exactly is
 * worthwhile.
 */
bool budget_is_in_use(const struct budget *budget);

/*
 * Convert between a slowdown in percent and the probes' share of wall time. They are not inverses:
 * budget_share_of_pct() leaves a margin for bursts.
 */
double budget_share_of_pct(double max_overhead_pct);
double budget_pct_of_share(double share);

static inline bool level_is_windowed(enum level level)
{
	return level >= LEVEL_OFF;
}
