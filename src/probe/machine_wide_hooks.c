/*
 * Controls the hooks on faults and system calls. They serve every process, so they must fit every
 * process's budget.
 */
#include "base/clock.h"
#include "probe/governor_private.h"
#include "probe/hook_switch.h"

#define COMMAND_START_NS (2 * NS_PER_S)

void shared_hooks_start(struct governor *governor)
{
	struct budget *cpu = &governor->busiest_cpu;

	governor->widest_pct = governor->limit.first_pct;
	budget_start(cpu, governor->widest_pct, governor->opened_ns);
	cpu->hooks_only = true;
	/* Any program's start is a burst of faults. */
	budget_expect_burst(cpu, SOURCE_PAGES);
}

static bool is_awake(const struct governed *process)
{
	return process->state && !process->budget.is_resting;
}

static bool wants_hooks(const struct governor *governor)
{
	pointers_for_each(const struct governed, process, governor->processes)
		if (is_awake(process))
			return true;
	return !governor->stands_by;
}

static double widest_limit_pct(const struct governor *governor, u64 now_ns)
{
	u64 began_ns = governor->opened_ns;

	pointers_for_each(const struct governed, process, governor->processes)
		if (is_awake(process))
			began_ns = MAX(began_ns, process->began_ns);
	return overhead_limit_pct(&governor->limit, now_ns - began_ns);
}

/*
 * Unwatched processes get a budget too: these hooks slow them, and the job may be waiting for them.
 */
u64 shared_hooks_govern(struct governor *governor, u64 now_ns)
{
	struct charge charges[SOURCE_COUNT] = {
		[SOURCE_PAGES].counting = hook_switch_is_on(governor->faults),
		[SOURCE_MAPPINGS].counting = hook_switch_is_on(governor->calls)};

	for (int i = UPROBE_SOURCE_COUNT; i < SOURCE_COUNT; i++)
		charges[i].trap_ns = (double)kernel_take_cpu_bill_ns(governor->kernel, i);
	/* Only these hooks tell where the libraries of a command that is starting are mapped. */
	if (governor->command_started_ns &&
	    now_ns < governor->command_started_ns + COMMAND_START_NS)
		charges[SOURCE_MAPPINGS].trap_ns = 0;
	governor->widest_pct = widest_limit_pct(governor, now_ns);
	budget_set_limit(&governor->busiest_cpu, governor->widest_pct);
	budget_step_together(&governor->busiest_cpu, &governor->invitations, charges, now_ns);
	return wants_hooks(governor) ? budget_hook_slack_ns(&governor->busiest_cpu) : UINT64_MAX;
}

/*
 * Returns how closely a hook that serves every process may trace, so that each of them stays within
 * budget.
 */
static enum level common_level(const struct governor *governor, enum source source)
{
	enum level common = governor->suspended || !wants_hooks(governor)
				    ? LEVEL_OFF
				    : governor->busiest_cpu.sources[source].level;

	for (u32 i = 0; i < governor->processes->len && common != LEVEL_OFF; i++) {
		const struct governed *process = governor->processes->pdata[i];

		if (is_awake(process) && level_is_windowed(process->budget.sources[source].level))
			common = process->budget.sources[source].level;
	}
	return common;
}

/*
 * Mutes or unmutes a process's mapping events, and sends a notice of the change. No event may come
 * after the notice that mutes them, or before the notice that unmutes them.
 */
static void announce_mappings(struct governor *governor, struct governed *process, bool muted,
			      bool windowed)
{
	u8 *is_muted = &process->state->sources[SOURCE_MAPPINGS].muted;

	if (*is_muted == muted && process->mappings_windowed == windowed)
		return;
	struct notice notice = {
		.event = {EVENT_NOTICE, .source = SOURCE_MAPPINGS, .pid = process->pid},
		.slot = process->state->slot,
		.generation = !muted,
		.windowed = process->mappings_windowed = windowed,
		.time_ns = monotonic_ns(),
	};

	if (muted)
		__atomic_store_n(is_muted, true, __ATOMIC_SEQ_CST);
	ring_reader_inject(governor->ring_reader, &notice, sizeof(notice));
	__atomic_store_n(is_muted, muted, __ATOMIC_SEQ_CST);
}

/*
 * Hooks on individual system calls are muted per process. Hooks on every system call are detached
 * for all processes at once.
 */
static void steer_mappings(struct governor *governor)
{
	bool is_wide = !kernel_features(governor->kernel)->function_tracing;
	enum level common = common_level(governor, SOURCE_MAPPINGS);
	bool attached = hook_switch_is_on(governor->calls);

	for (u32 i = 0; i < governor->processes->len; i++) {
		struct governed *process = governor->processes->pdata[i];
		enum level level = is_wide && is_awake(process)
					   ? common
					   : process->budget.sources[SOURCE_MAPPINGS].level;
		bool muted = level == LEVEL_OFF || !attached || governor->suspended;

		if (process->state)
			announce_mappings(governor, process, muted,
					  muted || level_is_windowed(level));
	}
	hook_switch_want(governor->calls, is_wide ? common != LEVEL_OFF : wants_hooks(governor));
}

void shared_hooks_apply(struct governor *governor)
{
	bool affords_faults = common_level(governor, SOURCE_PAGES) != LEVEL_OFF;

	governor->has_shed_faults |= !affords_faults && wants_hooks(governor);
	hook_switch_want(governor->faults, affords_faults);
	steer_mappings(governor);
}
