/* The governor's thread: it reads what probes have cost each process, and updates its budget. */
#include <sys/resource.h>

#include "base/clock.h"
#include "probe/governor_private.h"
#include "probe/hook_switch.h"

#define ATTACH_THREADS 4
#define MIN_TICK_NS (NS_PER_MS / 2)
#define MAX_TICK_NS (50 * NS_PER_MS)
#define RESTING_TICK_NS NS_PER_S
/*
 * A process that appears later than this after the governor opens is assumed to have just started.
 */
#define NEWCOMER_NS (2 * NS_PER_S)
#define DETACH_POLL_US 1000
/*
 * Limits the wait for detaching: with many busy processes, some probe may always be attaching or
 * detaching.
 */
#define DETACH_PATIENCE_NS (10 * NS_PER_S)

/* Returns the nanoseconds until the process must be checked again. */
static u64 govern(struct governor *governor, struct governed *process, bool sees_faults, u64 now_ns)
{
	struct charge charges[SOURCE_COUNT] = {0};
	bool can_shed = false;

	budget_set_limit(&process->budget,
			 overhead_limit_pct(&governor->limit, now_ns - process->began_ns));
	pace_measure(&process->pace, &process->state->threads_seen,
		     budget_is_in_use(&process->budget), now_ns);

	for (int i = 0; i < SOURCE_COUNT; i++) {
		struct source_state now = process->state->sources[i], *billed = &process->billed[i];

		charges[i].trap_ns =
			(double)(now.trap_ns - billed->trap_ns) / process->pace.parallelism;
		charges[i].work_ns =
			(double)(now.work_ns - billed->work_ns) / process->pace.parallelism;
		if (i < UPROBE_SOURCE_COUNT && now.trap_ns != billed->trap_ns)
			charges[i].trap_ns *= probe_set_crowding(&process->sets[i]);
		charges[i].requests = now.requests - billed->requests;
		charges[i].counting = now.generation;
		charges[i].closing =
			i < UPROBE_SOURCE_COUNT && g_atomic_int_get(&process->sets[i].closing);
		*billed = now;
	}
	charges[SOURCE_PAGES].counting = sees_faults;
	charges[SOURCE_MAPPINGS].counting = !process->state->sources[SOURCE_MAPPINGS].muted;
	budget_step_together(&process->budget, &governor->invitations, charges, now_ns);
	for (int i = 0; i < SOURCE_COUNT; i++) {
		if (i >= UPROBE_SOURCE_COUNT) {
			process->state->sources[i].interval_shift =
				process->budget.sources[i].interval_shift;
			continue;
		}
		probe_set_apply(&process->sets[i]);
		can_shed |= (process->sets[i].link_fds->len || process->sets[i].attaching);
	}
	if (process->budget.is_resting && !budget_is_in_use(&process->budget))
		return UINT64_MAX;
	return MIN(can_shed ? budget_slack_ns(&process->budget) : MAX_TICK_NS,
		   budget_hook_slack_ns(&process->budget));
}

static bool is_busy(struct governed *process, bool with_closing)
{
	for (int i = 0; i < UPROBE_SOURCE_COUNT; i++)
		if (process->sets[i].attaching ||
		    (with_closing && g_atomic_int_get(&process->sets[i].closing)))
			return true;
	return false;
}

static void free_process(void *data)
{
	struct governed *process = data;

	for (int i = 0; i < UPROBE_SOURCE_COUNT; i++) {
		g_ptr_array_unref(process->sets[i].plans);
		g_array_unref(process->sets[i].link_fds);
		g_array_unref(process->sets[i].extra_fds);
	}
	g_free(process);
}

/* Returns the nanoseconds until any process must be checked again. */
static u64 govern_all(struct governor *governor, u64 now_ns)
{
	bool sees_faults = hook_switch_is_on(governor->faults);

	governor->invitations.round++;
	u64 slack_ns = shared_hooks_govern(governor, now_ns);

	for (u32 i = governor->processes->len; i-- > 0;) {
		struct governed *process = governor->processes->pdata[i];

		if (process->state) {
			u64 own_slack_ns = govern(governor, process, sees_faults, now_ns);

			slack_ns = MIN(slack_ns, own_slack_ns);
		} else if (!is_busy(process, true)) {
			g_ptr_array_remove_index_fast(governor->processes, i);
		}
	}
	return slack_ns;
}

static void *run(void *context)
{
	struct governor *governor = context;

	setpriority(PRIO_PROCESS, 0, -15);
	g_mutex_lock(&governor->lock);
	while (!governor->stopping || governor->processes->len) {
		u64 now_ns = monotonic_ns(), slack_ns = govern_all(governor, now_ns);
		u64 tick_ns = governor->stopping       ? 0
			      : slack_ns == UINT64_MAX ? RESTING_TICK_NS
						       : MIN(slack_ns / 2, MAX_TICK_NS);

		if (!governor->stopping)
			shared_hooks_apply(governor);
		/* With many processes, one pass over their budgets itself takes time. */
		tick_ns = MAX(tick_ns, MIN_TICK_NS + governor->processes->len * 10000ULL);
		if (!governor->is_detached)
			stop_timer_postpone(&governor->stop_timer, now_ns + tick_ns);
		g_cond_wait_until(&governor->wake, &governor->lock, (s64)(now_ns + tick_ns) / 1000);
	}
	g_mutex_unlock(&governor->lock);
	return NULL;
}

struct governor *governor_open(struct kernel *kernel, struct ring_reader *ring_reader,
			       struct closer *closer, const struct overhead_limit *limit,
			       bool stands_by)
{
	struct governor *governor = g_new0(struct governor, 1);

	*governor = (struct governor){.kernel = kernel,
				      .ring_reader = ring_reader,
				      .closer = closer,
				      .faults = hook_switch_open(kernel, SOURCE_PAGES),
				      .calls = hook_switch_open(kernel, SOURCE_MAPPINGS),
				      .limit = *limit,
				      .stands_by = stands_by,
				      .opened_ns = monotonic_ns()};
	shared_hooks_start(governor);
	stop_timer_open(&governor->stop_timer);
	g_mutex_init(&governor->lock);
	g_cond_init(&governor->wake);
	g_cond_init(&governor->settled);
	governor->sharers = g_hash_table_new(NULL, NULL);
	governor->processes = g_ptr_array_new_with_free_func(free_process);
	governor->attachers =
		g_thread_pool_new(probe_set_attach_worker, governor, ATTACH_THREADS, FALSE, NULL);
	governor->thread = g_thread_new("governor", run, governor);
	return governor;
}

void governor_close(struct governor *governor)
{
	if (!governor)
		return;
	g_mutex_lock(&governor->lock);
	governor->stopping = true;
	/*
	 * Start detaching the hooks here, so that their wait for the kernel overlaps with that of
	 * the uprobes.
	 */
	hook_switch_want(governor->faults, false);
	hook_switch_want(governor->calls, false);
	g_cond_signal(&governor->wake);
	g_mutex_unlock(&governor->lock);
	g_thread_join(governor->thread);
	g_thread_pool_free(governor->attachers, FALSE, TRUE);
	hook_switch_close(governor->faults);
	hook_switch_close(governor->calls);
	stop_timer_close(&governor->stop_timer);
	g_hash_table_unref(governor->sharers);
	g_ptr_array_unref(governor->processes);
	g_cond_clear(&governor->settled);
	g_cond_clear(&governor->wake);
	g_mutex_clear(&governor->lock);
	g_free(governor);
}

static void start_budget(const struct governor *governor, struct governed *process, u64 began_ns)
{
	process->began_ns = began_ns;
	process->state->sources[SOURCE_PAGES].muted = false;
	budget_start(&process->budget, governor->limit.first_pct, monotonic_ns());
}

static void rest(struct governed *process)
{
	process->state->sources[SOURCE_PAGES].muted = true;
	budget_rest(&process->budget);
}

struct governed *governor_add(struct governor *governor, pid_t pid, struct process_state *state,
			      const struct admission *admission)
{
	struct governed *process = g_new0(struct governed, 1);
	const struct governed *parent = admission->parent;
	bool is_new = parent || admission->is_command ||
		      monotonic_ns() - governor->opened_ns > NEWCOMER_NS;

	*process = (struct governed){
		.pid = pid, .thread = pid, .state = state, .is_starting = admission->is_command};
	pace_start(&process->pace, pid);
	start_budget(governor, process, admission->tree_began_ns ?: monotonic_ns());
	if (admission->is_resting) {
		rest(process);
	} else if (is_new && !admission->tree_began_ns) {
		budget_expect_start(&process->budget);
		budget_expect_first_steps(&process->budget);
	}

	g_mutex_lock(&governor->lock);
	for (int i = 0; i < UPROBE_SOURCE_COUNT; i++) {
		process->sets[i] = (struct probe_set){
			.governor = governor,
			.process = process,
			.source = i,
			.plans = g_ptr_array_new_with_free_func((GDestroyNotify)plan_unref),
			.link_fds = array_new(int),
			.extra_fds = array_new(int),
		};
		if (parent && level_is_windowed(parent->budget.sources[i].level))
			process->budget.sources[i].level = LEVEL_OFF;
	}
	g_ptr_array_add(governor->processes, process);
	g_mutex_unlock(&governor->lock);
	return process;
}

void governor_set_resting(struct governor *governor, struct governed *process, bool is_resting)
{
	g_mutex_lock(&governor->lock);
	if (is_resting) {
		rest(process);
	} else {
		bool without_extras = process->budget.without_extras;

		start_budget(governor, process, monotonic_ns());
		process->budget.without_extras = without_extras;
	}
	g_cond_signal(&governor->wake);
	g_mutex_unlock(&governor->lock);
}

void governor_remove(struct governor *governor, struct governed *process)
{
	g_mutex_lock(&governor->lock);
	for (int i = 0; i < UPROBE_SOURCE_COUNT; i++)
		probe_set_detach(&process->sets[i]);
	process->state = NULL;
	g_mutex_unlock(&governor->lock);
}

void governor_add_plan(struct governor *governor, struct governed *process, struct plan *plan,
		       enum source source)
{
	struct probe_set *set = &process->sets[source];

	g_mutex_lock(&governor->lock);
	if (!g_ptr_array_find(set->plans, plan, NULL)) {
		/*
		 * The budget's credit starts now, so that time spent loading unwind tables adds
		 * none.
		 */
		if (!process->has_plans)
			budget_start_spending(&process->budget, process->is_starting);
		process->has_plans = true;
		g_ptr_array_add(set->plans, plan_ref(plan));
		probe_set_apply(set);
		if (!process->budget.is_resting)
			g_cond_signal(&governor->wake);
	}
	g_mutex_unlock(&governor->lock);
}

void governor_settle(struct governor *governor, struct governed *process)
{
	g_mutex_lock(&governor->lock);
	while (is_busy(process, false))
		g_cond_wait(&governor->settled, &governor->lock);
	g_mutex_unlock(&governor->lock);
}

static bool is_changing_probes(const struct governor *governor)
{
	for (u32 i = 0; i < governor->processes->len; i++)
		if (is_busy(governor->processes->pdata[i], true))
			return true;
	return hook_switch_is_busy(governor->faults) || hook_switch_is_busy(governor->calls);
}

/*
 * The caller holds the lock. Waits up to DETACH_PATIENCE_NS for the kernel to remove the detached
 * probes.
 */
static void await_detachment(struct governor *governor)
{
	u64 deadline_ns = monotonic_ns() + DETACH_PATIENCE_NS;

	while (is_changing_probes(governor) && monotonic_ns() < deadline_ns) {
		g_mutex_unlock(&governor->lock);
		g_usleep(DETACH_POLL_US);
		g_mutex_lock(&governor->lock);
	}
}

static void restart_probes(struct governed *process)
{
	for (int source = 0; process->state && source < UPROBE_SOURCE_COUNT; source++)
		probe_set_restart(&process->sets[source]);
}

void governor_set_thread(struct governor *governor, struct governed *process, pid_t thread)
{
	g_mutex_lock(&governor->lock);
	if (process->thread != thread)
		restart_probes(process);
	process->thread = thread;
	g_mutex_unlock(&governor->lock);
}

static bool replace_in_set(struct probe_set *set, const struct plan *old, struct plan *plan)
{
	u32 index;

	if (!set->process->state || !g_ptr_array_find(set->plans, old, &index))
		return false;
	probe_set_restart(set);
	plan_unref(set->plans->pdata[index]);
	set->plans->pdata[index] = plan_ref(plan);
	return true;
}

void governor_replace_plan(struct governor *governor, const struct plan *old, struct plan *plan)
{
	bool was_in_use = false;

	g_mutex_lock(&governor->lock);
	for (u32 i = 0; i < governor->processes->len; i++) {
		struct governed *process = governor->processes->pdata[i];

		for (int source = 0; source < UPROBE_SOURCE_COUNT; source++)
			was_in_use |= replace_in_set(&process->sets[source], old, plan);
		/* A removed process's links may still be closing. */
		was_in_use |= !process->state;
	}
	g_cond_signal(&governor->wake);
	if (was_in_use)
		await_detachment(governor);
	g_mutex_unlock(&governor->lock);
}

void governor_suspend(struct governor *governor)
{
	g_mutex_lock(&governor->lock);
	governor->suspended = true;
	shared_hooks_apply(governor);
	for (u32 i = 0; i < governor->processes->len; i++)
		restart_probes(governor->processes->pdata[i]);
	await_detachment(governor);
	governor->is_detached = true;
	stop_timer_cancel(&governor->stop_timer);
	g_mutex_unlock(&governor->lock);
}

void governor_resume(struct governor *governor)
{
	g_mutex_lock(&governor->lock);
	governor->suspended = governor->is_detached = false;
	g_cond_signal(&governor->wake);
	g_mutex_unlock(&governor->lock);
}

void governor_expect_command(struct governor *governor)
{
	g_mutex_lock(&governor->lock);
	governor->command_started_ns = monotonic_ns();
	g_mutex_unlock(&governor->lock);
}

void governor_aim(struct governor *governor, struct governed *process, const struct aim *aim)
{
	g_mutex_lock(&governor->lock);
	process->budget.sources[SOURCE_DEVICE_TENSORS].aim = *aim;
	g_mutex_unlock(&governor->lock);
}

void governor_set_least_shift(struct governor *governor, u8 shift)
{
	g_mutex_lock(&governor->lock);
	governor->least_shift = shift;
	g_cond_signal(&governor->wake);
	g_mutex_unlock(&governor->lock);
}

u64 governor_fault_gap_ns(struct governor *governor)
{
	return hook_switch_gap_ns(governor->faults);
}

struct shared_costs governor_shared_costs(struct governor *governor)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&governor->lock);

	return (struct shared_costs){governor->widest_pct,
				     budget_overhead_pct(&governor->busiest_cpu),
				     governor->has_shed_faults};
}

double governor_overhead_pct(struct governor *governor, const struct governed *process)
{
	g_mutex_lock(&governor->lock);
	double overhead_pct = budget_overhead_pct(&process->budget);

	g_mutex_unlock(&governor->lock);
	return overhead_pct;
}
