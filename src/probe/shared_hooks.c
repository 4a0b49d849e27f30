/* The hooks on faults and system calls, which serve every process, and so answer to every budget.
 */
#include "base/clock.h"
#include "probe/governor_private.h"
#include "probe/hook_switch.h"

#define COMMAND_START_NS (2 * NS_PER_S)

/* Unwatched processes get a budget too: they pay for these hooks, and the job may wait for them. */
u64 shared_hooks_govern(struct governor *governor, u64 now_ns)
{
	struct charge charges[SOURCE_COUNT] = {
		[SOURCE_MAPPINGS] = {.trap_ns = (double)kernel_take_wide_hook_ns(governor->kernel),
				     .counting = hook_switch_is_on(governor->calls)}};

	/* Only these hooks tell where the libraries of a command that is starting are mapped. */
	if (governor->command_started_ns &&
	    now_ns < governor->command_started_ns + COMMAND_START_NS)
		charges[SOURCE_MAPPINGS].trap_ns = 0;
	budget_step(&governor->busiest_cpu, charges, now_ns);
	return budget_hook_slack_ns(&governor->busiest_cpu);
}

/* The level at which a hook that serves every process keeps each of them within budget. */
static enum level common_level(const struct governor *governor, enum source source)
{
	enum level common =
		governor->suspended ? LEVEL_OFF : governor->busiest_cpu.sources[source].level;

	for (u32 i = 0; i < governor->processes->len && common != LEVEL_OFF; i++) {
		const struct governed *process = governor->processes->pdata[i];

		if (process->state && level_is_windowed(process->budget.sources[source].level))
			common = process->budget.sources[source].level;
	}
	return common;
}

/* No event may come after the notice that mutes, nor before the one that ends that. */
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
	drain_inject(governor->drain, &notice, sizeof(notice));
	__atomic_store_n(is_muted, muted, __ATOMIC_SEQ_CST);
}

/* Hooks on single calls are muted for one process. Those on every call go for all at once. */
static void steer_mappings(struct governor *governor)
{
	bool is_wide = !kernel_features(governor->kernel)->function_tracing;
	enum level common = common_level(governor, SOURCE_MAPPINGS);
	bool attached = hook_switch_is_on(governor->calls);

	for (u32 i = 0; i < governor->processes->len; i++) {
		struct governed *process = governor->processes->pdata[i];
		enum level level =
			is_wide ? common : process->budget.sources[SOURCE_MAPPINGS].level;
		bool muted = level == LEVEL_OFF || !attached || governor->suspended;

		if (process->state)
			announce_mappings(governor, process, muted,
					  muted || level_is_windowed(level));
	}
	hook_switch_want(governor->calls, !is_wide || common != LEVEL_OFF);
}

void shared_hooks_apply(struct governor *governor)
{
	hook_switch_want(governor->faults, common_level(governor, SOURCE_PAGES) != LEVEL_OFF);
	steer_mappings(governor);
}
