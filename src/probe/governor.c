#include "probe/governor.h"

#include <sys/resource.h>

#include "base/clock.h"
#include "probe/attachment.h"
#include "probe/budget.h"
#include "probe/fault_switch.h"
#include "probe/links.h"

#define ATTACH_THREADS 4
#define MIN_TICK_NS (NS_PER_MS / 2)
#define MAX_TICK_NS (50 * NS_PER_MS)
#define CPU_PERIOD_NS (20 * NS_PER_MS)
/* A process that turns up later than this after attach is taken to have just begun. */
#define NEWCOMER_NS (2 * NS_PER_S)

/* The uprobes of one source in one process. */
struct probe_set {
	struct governor *governor;
	struct governed *process;
	enum source source;
	GPtrArray *plans;
	GArray *link_fds, *extra_fds;
	u32 attached_plans;
	u32 detachments; /* lets a worker see that its links are no longer wanted */
	u32 worker_detachments;
	bool attaching, failed, windowed;
	int closing;
};

struct governed {
	pid_t pid;
	struct process_state *state; /* NULL once it is removed */
	struct budget budget;
	struct probe_set sets[UPROBE_SOURCE_COUNT];
	struct source_state billed[SOURCE_COUNT];
	clockid_t cpu_clock;
	u64 cpu_ns, cpu_read_ns;
	double parallelism;
	bool is_starting, has_plans;
};

struct governor {
	struct kernel *kernel;
	struct drain *drain;
	struct closer *closer;
	struct fault_switch *faults;
	double max_overhead_pct;
	u64 opened_ns;
	GThread *thread;
	GThreadPool *attachers;

	GMutex lock; /* of all that follows, and of every process */
	GCond wake, settled;
	GPtrArray *processes;
	u32 generations;
	u8 least_shift;
	bool stopping;
};

static enum level level_of(const struct probe_set *set)
{
	return set->process->budget.sources[set->source].level;
}

static struct source_state *state_of(const struct probe_set *set)
{
	return &set->process->state->sources[set->source];
}

static void send_notice(struct probe_set *set, u32 generation, int error)
{
	struct notice notice = {
		.event = {EVENT_NOTICE, .source = set->source, .pid = set->process->pid},
		.slot = set->process->state->slot,
		.generation = generation,
		.windowed = set->windowed = level_is_windowed(level_of(set)),
		.without_extras = set->process->budget.without_extras,
		.error = error,
		.time_ns = monotonic_ns(),
		.recorded_ns = (u64)set->process->budget.sources[set->source].recorded_ns,
	};

	drain_inject(set->governor->drain, &notice, sizeof(notice));
}

/* No event may come before the notice that begins its generation. */
static void announce(struct probe_set *set, u32 generation, int error)
{
	__atomic_store_n(&state_of(set)->generation, 0, __ATOMIC_SEQ_CST);
	send_notice(set, generation, error);
	__atomic_store_n(&state_of(set)->generation, generation, __ATOMIC_SEQ_CST);
}

static void close_links(struct probe_set *set, GArray *fds)
{
	array_for_each(const int, fd, fds)
		closer_add(set->governor->closer, *fd, &set->closing);
	g_array_set_size(fds, 0);
}

static void detach(struct probe_set *set)
{
	state_of(set)->generation = 0;
	close_links(set, set->link_fds);
	close_links(set, set->extra_fds);
	set->attached_plans = 0;
	set->detachments++;
}

static bool wants_more(const struct probe_set *set)
{
	return set->process->state && !set->failed && level_of(set) != LEVEL_OFF &&
	       set->attached_plans < set->plans->len;
}

static bool receive_link(int fd, bool is_extra, void *context)
{
	struct probe_set *set = context;
	struct governor *governor = set->governor;

	g_mutex_lock(&governor->lock);
	bool wanted = set->worker_detachments == set->detachments;

	if (wanted)
		g_array_append_val(is_extra ? set->extra_fds : set->link_fds, fd);
	else
		closer_add(governor->closer, fd, &set->closing);
	g_mutex_unlock(&governor->lock);
	return wanted;
}

static void attach_worker(void *data, void *context)
{
	struct probe_set *set = data;
	struct governor *governor = context;

	g_mutex_lock(&governor->lock);
	while (wants_more(set)) {
		const struct plan *plan = set->plans->pdata[set->attached_plans];

		set->worker_detachments = set->detachments;
		g_mutex_unlock(&governor->lock);
		int error = attach_plan(governor->kernel, set->process->pid, plan, set->source,
					receive_link, set);

		g_mutex_lock(&governor->lock);
		if (set->worker_detachments != set->detachments)
			continue;
		if (error) {
			set->failed = true;
			detach(set);
			announce(set, 0, error);
		} else if (++set->attached_plans == set->plans->len && !state_of(set)->generation) {
			announce(set, ++governor->generations, 0);
		}
	}
	set->attaching = false;
	g_cond_broadcast(&governor->settled);
	g_mutex_unlock(&governor->lock);
}

/* Makes the probes agree with the budget. */
static void apply(struct governor *governor, struct probe_set *set)
{
	enum level level = level_of(set);
	u8 shift = set->process->budget.sources[set->source].interval_shift;

	state_of(set)->interval_shift =
		MAX(shift, set->source < BLOCK_SOURCE_COUNT ? governor->least_shift : 0);
	state_of(set)->frees_only = level == LEVEL_WATCHING;
	if (!set->plans->len || set->failed)
		return;
	if (level == LEVEL_OFF &&
	    (set->link_fds->len || !set->windowed ||
	     (set->attaching && set->worker_detachments == set->detachments))) {
		detach(set);
		announce(set, 0, 0);
	} else if (state_of(set)->generation && set->windowed != level_is_windowed(level)) {
		announce(set, ++governor->generations, 0);
	}
	if (set->process->budget.without_extras && set->extra_fds->len && !set->attaching) {
		send_notice(set, state_of(set)->generation, 0);
		close_links(set, set->extra_fds);
	}
	if (wants_more(set) && !set->attaching) {
		set->attaching = true;
		g_thread_pool_push(governor->attachers, set, NULL);
	}
}

/* Threads that hit probes side by side each lose only their part of the total. */
static void measure_parallelism(struct governed *process, u64 now_ns)
{
	if (now_ns - process->cpu_read_ns < CPU_PERIOD_NS)
		return;
	int threads = __builtin_popcountll(
		__atomic_exchange_n(&process->state->threads_seen, 0, __ATOMIC_RELAXED));
	u64 cpu_ns = threads > 1 ? clock_ns(process->cpu_clock) : 0;
	double busy_cpus = process->cpu_ns && cpu_ns > process->cpu_ns
				   ? (double)(cpu_ns - process->cpu_ns) /
					     (double)(now_ns - process->cpu_read_ns)
				   : 1;

	process->parallelism = CLAMP(busy_cpus, 1, MAX(threads, 1));
	process->cpu_ns = cpu_ns;
	process->cpu_read_ns = now_ns;
}

/* Returns how long the process can be left alone. */
static u64 govern(struct governor *governor, struct governed *process, u64 now_ns)
{
	struct charge charges[SOURCE_COUNT] = {0};
	bool can_shed = false;

	measure_parallelism(process, now_ns);
	for (int i = 0; i < SOURCE_COUNT; i++) {
		struct source_state now = process->state->sources[i], *billed = &process->billed[i];

		charges[i].trap_ns = (double)(now.trap_ns - billed->trap_ns) / process->parallelism;
		charges[i].work_ns = (double)(now.work_ns - billed->work_ns) / process->parallelism;
		charges[i].counting = now.generation;
		charges[i].closing =
			i < UPROBE_SOURCE_COUNT && g_atomic_int_get(&process->sets[i].closing);
		*billed = now;
	}
	charges[SOURCE_PAGES].counting = fault_switch_is_on(governor->faults);
	budget_step(&process->budget, charges, now_ns);
	for (int i = 0; i < SOURCE_COUNT; i++) {
		if (i >= UPROBE_SOURCE_COUNT) {
			process->state->sources[i].interval_shift =
				process->budget.sources[i].interval_shift;
			continue;
		}
		apply(governor, &process->sets[i]);
		can_shed |= (process->sets[i].link_fds->len || process->sets[i].attaching);
	}
	return MIN(can_shed ? budget_slack_ns(&process->budget) : MAX_TICK_NS,
		   budget_fault_slack_ns(&process->budget));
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

static void *run(void *context)
{
	struct governor *governor = context;

	setpriority(PRIO_PROCESS, 0, -15);
	g_mutex_lock(&governor->lock);
	while (!governor->stopping || governor->processes->len) {
		u64 now_ns = monotonic_ns(), tick_ns = governor->stopping ? 0 : MAX_TICK_NS;
		bool affords_faults = true;

		for (u32 i = governor->processes->len; i-- > 0;) {
			struct governed *process = governor->processes->pdata[i];

			if (process->state) {
				u64 slack_ns = govern(governor, process, now_ns);

				tick_ns = MIN(tick_ns, slack_ns / 2);
				affords_faults &= process->budget.faults.level != LEVEL_OFF;
			} else if (!is_busy(process, true)) {
				g_ptr_array_remove_index_fast(governor->processes, i);
			}
		}
		if (!governor->stopping)
			fault_switch_want(governor->faults, affords_faults);
		/* With many processes, a round itself takes time. */
		tick_ns = MAX(tick_ns, MIN_TICK_NS + governor->processes->len * 10000ULL);
		g_cond_wait_until(&governor->wake, &governor->lock, (s64)(now_ns + tick_ns) / 1000);
	}
	g_mutex_unlock(&governor->lock);
	return NULL;
}

struct governor *governor_open(struct kernel *kernel, struct drain *drain, struct closer *closer,
			       double max_overhead_pct)
{
	struct governor *governor = g_new0(struct governor, 1);

	*governor = (struct governor){.kernel = kernel,
				      .drain = drain,
				      .closer = closer,
				      .faults = fault_switch_open(kernel),
				      .max_overhead_pct = max_overhead_pct,
				      .opened_ns = monotonic_ns()};
	g_mutex_init(&governor->lock);
	g_cond_init(&governor->wake);
	g_cond_init(&governor->settled);
	governor->processes = g_ptr_array_new_with_free_func(free_process);
	governor->attachers =
		g_thread_pool_new(attach_worker, governor, ATTACH_THREADS, FALSE, NULL);
	governor->thread = g_thread_new("governor", run, governor);
	return governor;
}

void governor_close(struct governor *governor)
{
	if (!governor)
		return;
	g_mutex_lock(&governor->lock);
	governor->stopping = true;
	g_cond_signal(&governor->wake);
	g_mutex_unlock(&governor->lock);
	g_thread_join(governor->thread);
	g_thread_pool_free(governor->attachers, FALSE, TRUE);
	fault_switch_close(governor->faults);
	g_ptr_array_unref(governor->processes);
	g_cond_clear(&governor->settled);
	g_cond_clear(&governor->wake);
	g_mutex_clear(&governor->lock);
	g_free(governor);
}

struct governed *governor_add(struct governor *governor, pid_t pid, struct process_state *state,
			      const struct governed *parent, bool is_starting)
{
	struct governed *process = g_new0(struct governed, 1);

	*process = (struct governed){
		.pid = pid, .state = state, .parallelism = 1, .is_starting = is_starting};
	if (clock_getcpuclockid(pid, &process->cpu_clock))
		process->cpu_clock = CLOCK_MONOTONIC;
	budget_start(&process->budget, governor->max_overhead_pct, monotonic_ns());
	if (parent || is_starting || monotonic_ns() - governor->opened_ns > NEWCOMER_NS)
		budget_expect_faults(&process->budget);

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

void governor_remove(struct governor *governor, struct governed *process)
{
	g_mutex_lock(&governor->lock);
	for (int i = 0; i < UPROBE_SOURCE_COUNT; i++)
		detach(&process->sets[i]);
	process->state = NULL;
	g_mutex_unlock(&governor->lock);
}

void governor_add_plan(struct governor *governor, struct governed *process, struct plan *plan,
		       enum source source)
{
	struct probe_set *set = &process->sets[source];

	g_mutex_lock(&governor->lock);
	if (!g_ptr_array_find(set->plans, plan, NULL)) {
		/* The time that its tables took to load earns nothing. */
		if (!process->has_plans)
			budget_start_spending(&process->budget, process->is_starting);
		process->has_plans = true;
		g_ptr_array_add(set->plans, plan_ref(plan));
		apply(governor, set);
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

void governor_set_least_shift(struct governor *governor, u8 shift)
{
	g_mutex_lock(&governor->lock);
	governor->least_shift = shift;
	g_cond_signal(&governor->wake);
	g_mutex_unlock(&governor->lock);
}

u64 governor_fault_gap_ns(struct governor *governor)
{
	return fault_switch_gap_ns(governor->faults);
}

double governor_overhead_pct(struct governor *governor, const struct governed *process)
{
	g_mutex_lock(&governor->lock);
	double overhead_pct = budget_overhead_pct(&process->budget);

	g_mutex_unlock(&governor->lock);
	return overhead_pct;
}
