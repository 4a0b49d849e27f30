/* Attaches and detaches the uprobes of one event source in one process, as its budget says. */
#include "base/clock.h"
#include "probe/attachment.h"
#include "probe/governor_private.h"
#include "probe/links.h"

/*
 * On each hit the kernel checks every link on that instruction. Each link of another process adds
 * this fraction of a trap's cost.
 */
#define OTHER_LINK_SHARE 0.1
/* The wait before another attempt to attach doubles this many times, from a second. */
#define MAX_RETRY_DOUBLINGS 6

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
		.requests_per_s = set->process->budget.sources[set->source].timed_requests_per_s,
	};

	ring_reader_inject(set->governor->ring_reader, &notice, sizeof(notice));
}

/*
 * Starts a new period of recording (a generation), or stops recording if `generation` is 0. BPF
 * ignores hits until the notice is queued, so that no event comes before it.
 */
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

static GArray *probes_of(const struct probe_set *set, u32 index)
{
	return ((const struct plan *)set->plans->pdata[index])->probes[set->source];
}

static u32 count_sharers(const struct probe_set *set, u32 index)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(set->governor->sharers, probes_of(set, index)));
}

static void add_sharer(struct probe_set *set, u32 index, int change)
{
	u32 count = count_sharers(set, index) + change;

	if (count)
		g_hash_table_insert(set->governor->sharers, probes_of(set, index),
				    GUINT_TO_POINTER(count));
	else
		g_hash_table_remove(set->governor->sharers, probes_of(set, index));
}

double probe_set_crowding(const struct probe_set *set)
{
	u32 others = 0;

	for (u32 i = 0; i < set->plans->len; i++)
		others = MAX(others, count_sharers(set, i) - (i < set->attached_plans));
	return 1 + OTHER_LINK_SHARE * others;
}

void probe_set_detach(struct probe_set *set)
{
	for (u32 i = 0; i < set->attached_plans; i++)
		add_sharer(set, i, -1);
	state_of(set)->generation = 0;
	close_links(set, set->link_fds);
	close_links(set, set->extra_fds);
	set->attached_plans = 0;
	set->detachments++;
}

void probe_set_restart(struct probe_set *set)
{
	bool was_counting = state_of(set)->generation;

	probe_set_detach(set);
	if (was_counting)
		announce(set, 0, 0);
}

static bool wants_more(const struct probe_set *set)
{
	return set->process->state && !set->governor->suspended && level_of(set) != LEVEL_OFF &&
	       set->attached_plans < set->plans->len && monotonic_ns() >= set->retry_ns;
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

void probe_set_attach_worker(void *data, void *context)
{
	struct probe_set *set = data;
	struct governor *governor = context;

	g_mutex_lock(&governor->lock);
	while (wants_more(set)) {
		struct plan *plan = plan_ref(set->plans->pdata[set->attached_plans]);
		pid_t thread = set->process->thread;

		set->worker_detachments = set->detachments;
		g_mutex_unlock(&governor->lock);
		int error = attach_plan(governor->kernel, set->process->pid, thread, plan,
					set->source, receive_link, set);

		plan_unref(plan);
		g_mutex_lock(&governor->lock);
		if (set->worker_detachments != set->detachments)
			continue;
		if (error) {
			set->retry_ns = monotonic_ns() +
					(NS_PER_S << MIN(set->failures, MAX_RETRY_DOUBLINGS));
			set->failures++;
			probe_set_detach(set);
			announce(set, 0, error);
			continue;
		}
		add_sharer(set, set->attached_plans++, 1);
		if (set->attached_plans < set->plans->len)
			continue;
		set->failures = 0;
		if (!state_of(set)->generation)
			announce(set, ++governor->generations, 0);
	}
	set->attaching = false;
	g_cond_broadcast(&governor->settled);
	g_mutex_unlock(&governor->lock);
}

void probe_set_apply(struct probe_set *set)
{
	struct governor *governor = set->governor;
	enum level level = level_of(set);
	u8 shift = set->process->budget.sources[set->source].interval_shift;

	state_of(set)->interval_shift =
		MAX(shift, set->source < BLOCK_SOURCE_COUNT ? governor->least_shift : 0);
	state_of(set)->frees_only = level == LEVEL_WATCHING;
	state_of(set)->skipped_classes =
		set->process->budget.sources[set->source].window_aim.skipped_classes;
	if (!set->plans->len || monotonic_ns() < set->retry_ns)
		return;
	if (level == LEVEL_OFF &&
	    (set->link_fds->len || !set->windowed ||
	     (set->attaching && set->worker_detachments == set->detachments))) {
		probe_set_detach(set);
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
