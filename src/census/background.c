/* Schedules the background censuses of a watch, and keeps each process's latest result. */
#include "census/background.h"

#include "base/memory_quota.h"
#include "census/census_thread.h"
#include "census/growth_signs.h"
#include "model/field_tables.h"
#include "model/mallocs.h"

/* A process that already had this much memory when we attached gets a census at once. */
#define LARGE_BYTES (256 * MIB)
#define ATTACH_S 5.0
#define MAX_CENSUSES 16
/* The kernel finishes tearing down a killed process within this many seconds. */
#define DYING_S 10.0
/* With less than this left of our memory quota, a census would find too little to be useful. */
#define LEAST_SPARE_BYTES (4 * MIB)
/* Until the variable behind a finding is known, this many censuses follow each other closely. */
#define QUICK_CENSUSES 4
#define FIRST_GAP_S 2.0
#define MAX_GAP_S 600.0
/* Censuses have a CPU budget of at most this many seconds. It refills at CPU_SHARE of one core. */
#define MAX_CREDIT_S 30.0
/*
 * Less urgent censuses leave this much of the CPU budget unused, because finding the variable
 * behind a leak can take 3 or 4 censuses.
 */
#define RESERVED_CREDIT_S 20.0
/*
 * A census that finds tensor roles (weights, gradients and so on) leaves only this much of the CPU
 * budget unused. Otherwise a long start-up could use up the unreserved budget, and a peak would be
 * reported without roles for minutes.
 */
#define RESERVED_FROM_ROLES_S 10.0
/*
 * A census that compares two ranks leaves this much of the CPU budget unused, which is about what
 * one census of a PyTorch job takes. It leaves less than others do, since a finding waits for it.
 */
#define RESERVED_FROM_COMPARISON_S 4.0
#define CPU_SHARE 0.02
/* A census is out of date once the process's size has changed by 1/CHANGE_PARTS since then. */
#define CHANGE_PARTS 4
/* A gain in tensor bytes smaller than this does not justify a census to find the tensors' roles. */
#define LEAST_ROLE_BYTES (64 * MIB)
/* Growth is assumed to start this long before it is detected. Older blocks are not part of it. */
#define UNNOTICED_S 5.0

/* Why a process needs a census, from the least urgent reason to the most urgent. */
enum need {
	NEED_NONE,
	NEED_REFRESH,
	NEED_PLATEAU, /* to tell whether pages that have levelled off are free */
	NEED_FIRST,
	NEED_ROLES,      /* to classify its tensors, for a step's peak */
	NEED_COMPARISON, /* to find why one rank is larger than another */
	NEED_EVIDENCE,   /* for growth that has no verdict yet */
	NEED_HOLDER,
	NEED_INCIDENT,
	NEED_REQUESTED,
};

struct census_state {
	pid_t pid;
	u32 serial;
	struct snapshot *latest; /* or NULL */
	struct variable_history *history;
	bool is_large;
	double began_s;         /* when the last census began */
	double tried_s;         /* when the last census ended; 0 before the first */
	double cost_s;          /* the CPU time that it took */
	s64 tried_bytes;        /* the size of the process when the last census began */
	s64 tried_tensor_bytes; /* its GPU tensor bytes when the last census began */
	bool saw_steps;         /* the process was running steps when a census began */
	double growing_since_s; /* 0 while it has no finding of growth */
	u32 growth_censuses;
	bool had_verdict;
	u32 brief_count;      /* brief censuses of this growth, plus the last one before it */
	bool gains_free;      /* most of the gain between the last two censuses was free memory */
	bool needs_libraries; /* brief censuses could not explain the present growth */
	bool is_in_doubt;     /* the last census was brief, and left much memory in doubt */
	bool is_requested;    /* the user asked for a census, so the CPU budget does not apply */
};

struct live_census {
	GHashTable *states; /* by pid */
	bool seeks_holders;
	const GPtrArray *own_names;
	struct probe_source probes;
	struct census_job *census_job; /* or NULL */
	struct census_state *busy;
	enum need busy_need; /* why the running census was started */
	double credit_s, credited_s;
};

static void free_state(void *data)
{
	struct census_state *state = data;

	snapshot_unref(state->latest);
	variable_history_close(state->history);
	g_free(state);
}

struct live_census *live_census_open(bool seeks_holders, const GPtrArray *own_names,
				     struct probe_source probes)
{
	struct live_census *live = g_new(struct live_census, 1);

	*live = (struct live_census){g_hash_table_new_full(NULL, NULL, NULL, free_state),
				     seeks_holders, own_names, probes, .credit_s = MAX_CREDIT_S};
	return live;
}

void live_census_close(struct live_census *live)
{
	g_clear_pointer(&live->census_job, census_job_close);
	g_hash_table_unref(live->states);
	g_free(live);
}

/*
 * Drops the stacks of blocks that were freed during the census. The census may have seen another
 * block at the same address.
 */
static void drop_freed_blocks(const struct live_census *live, const struct census_job *census_job)
{
	for (u32 i = 0; i < census_job->result->owner_lines->len; i++)
		if (!live->probes.is_live(
			    live->probes.context, census_job->pid,
			    &g_array_index(census_job->blocks, struct probed_block, i)))
			g_array_index(census_job->result->owner_lines, struct owner_line, i).stack =
				NULL;
}

static bool is_brief(const struct snapshot *result)
{
	return result && g_array_index(result->censuses, struct census, 0).is_brief;
}

static bool gains_mostly_free(const struct snapshot *earlier, const struct snapshot *later)
{
	const struct census *from = &g_array_index(earlier->censuses, struct census, 0);
	const struct census *to = &g_array_index(later->censuses, struct census, 0);
	s64 free_bytes = to->part_bytes[PART_FREE] - from->part_bytes[PART_FREE];

	return free_bytes > 0 && 2 * free_bytes > to->host_bytes - from->host_bytes;
}

static void take_result(struct live_census *live, double now_s)
{
	struct census_state *state = live->busy;

	if (!live->census_job || !g_atomic_int_get(&live->census_job->is_done))
		return;
	if (live->census_job->result) {
		drop_freed_blocks(live, live->census_job);
		census_sum_lines(live->census_job->result, state->latest);
		state->gains_free =
			state->latest && gains_mostly_free(state->latest, live->census_job->result);
		snapshot_unref(state->latest);
		state->latest = g_steal_pointer(&live->census_job->result);
		g_array_index(state->latest->censuses, struct census, 0).is_large = state->is_large;
		state->brief_count += is_brief(state->latest);
		state->is_in_doubt = live->census_job->doubtful_bytes > LIBRARY_BYTES;
		censuses_translate(state->latest, live->probes.translate, live->probes.context);
	}
	state->tried_s = now_s;
	state->cost_s = live->census_job->cpu_s;
	live->credit_s -= state->cost_s;
	g_clear_pointer(&live->census_job, census_job_close);
	live->busy = NULL;
}

/*
 * Copies the census's measurements to the sample's holders (the variables that keep growing
 * memory). A container is listed only while the search for growing containers still reports it, or
 * permanently once its process has ended.
 */
static void add_holders(const struct census_state *state, bool has_ended, struct snapshot *sample)
{
	array_for_each(const struct holder, known, state->latest->holders) {
		struct holder measured = *known,
			      *listed = snapshot_holder(sample, state->pid, known->name);

		shape_copy_strings(&holder_shape, &measured, sample);
		shape_copy_strings(&statement_shape, &measured.kept_at, sample);
		shape_copy_strings(&statement_shape, &measured.cleared_at, sample);
		if (!listed && (has_ended || !measured.address))
			g_array_append_val(sample->holders, measured);
		if (!listed)
			continue;
		listed->retained_bytes = measured.retained_bytes;
		listed->retained_device_bytes = measured.retained_device_bytes;
		listed->growth_bytes_per_s = measured.growth_bytes_per_s;
		listed->device_growth_bytes_per_s = measured.device_growth_bytes_per_s;
		listed->max_items = MAX(listed->max_items, measured.max_items);
		listed->bound_bytes = measured.bound_bytes;
		listed->is_in_gpu_layer = measured.is_in_gpu_layer;
		listed->route = measured.route;
		listed->library = measured.library;
		listed->is_class_attribute = measured.is_class_attribute;
		listed->kept_at = measured.kept_at;
		listed->cleared_at = measured.cleared_at;
	}
}

static double last_incident_s(const struct snapshot *snapshot, pid_t pid)
{
	array_for_each(const struct incident, incident, snapshot->incidents)
		if (incident->finding.pid == pid)
			return incident->finding.elapsed_s;
	return UNKNOWN;
}

static bool was_just_killed(const struct snapshot *snapshot, pid_t pid)
{
	array_for_each(const struct incident, incident, snapshot->incidents)
		if (incident->finding.pid == pid && incident->finding.kind == FINDING_OOM_KILL)
			return snapshot->elapsed_s - incident->finding.elapsed_s < DYING_S;
	return false;
}

/* Outside glibc, only a census can tell free heap pages from those in use. */
static bool census_finds_causes(const struct process *process)
{
	return process->python || malloc_named(process->allocator);
}

/* The census of a killed process is kept for as long as the kill is reported. */
void live_census_describe(struct live_census *live, struct snapshot *sample, bool is_last)
{
	struct census_state *state;
	GHashTableIter iter;

	take_result(live, sample->elapsed_s);
	array_for_each(struct process, process, sample->processes) {
		state = g_hash_table_lookup(live->states, GINT_TO_POINTER(process->pid));
		process->seeks_evidence = live->seeks_holders && census_finds_causes(process) &&
					  live->credit_s > 0 && !is_last &&
					  quota_spare_bytes() >= (s64)LEAST_SPARE_BYTES;
		process->seeks_briefly = process->seeks_evidence && state &&
					 !state->needs_libraries &&
					 (!state->latest || is_brief(state->latest));
	}
	g_hash_table_iter_init(&iter, live->states);
	while (g_hash_table_iter_next(&iter, NULL, (void **)&state)) {
		const struct process *process = snapshot_process(sample, state->pid);

		/*
		 * A killed process stays in its cgroup briefly, and may be found there again as if
		 * it were new.
		 */
		if (process && process->serial != state->serial &&
		    was_just_killed(sample, state->pid))
			process = NULL;
		if (process ? process->serial != state->serial
			    : last_incident_s(sample, state->pid) < 0) {
			if (state != live->busy)
				g_hash_table_iter_remove(&iter);
		} else if (state->latest) {
			censuses_copy(state->latest, sample);
			if (state->growing_since_s > 0)
				add_holders(state, !process || process->exited, sample);
		}
	}
	censuses_sort(sample);
}

static s64 size_of(const struct snapshot *snapshot, const struct process *process)
{
	s64 bytes = process_host_bytes(process);

	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts)
		if (account->pid == process->pid && account->tensor_bytes != UNKNOWN)
			bytes += account->tensor_bytes + MAX(account->cached_bytes, 0);
	return bytes;
}

struct tensor_level {
	s64 bytes;
	s64 floor_bytes; /* GPU tensor bytes kept between steps; 0 if it is not running steps */
};

static struct tensor_level tensors_of(const struct snapshot *snapshot, pid_t pid)
{
	struct tensor_level level = {0, 0};

	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts) {
		if (account->pid != pid)
			continue;
		level.bytes += MAX(account->tensor_bytes, 0);
		level.floor_bytes += account->step_s > 0 ? MAX(account->tensor_floor_bytes, 0) : 0;
	}
	return level;
}

/*
 * Whether the tensors in the process's peak of host memory still need to be classified. A job that
 * was still loading at its last census has created its optimizer state since.
 */
static bool lacks_host_roles(const struct snapshot *snapshot, pid_t pid)
{
	array_for_each(const struct peak, peak, snapshot->peaks)
		if (peak->pid == pid && peak->on_host)
			return !peak->role_bytes[TENSORS_OPTIMIZER] ||
			       peak->unknown_bytes == UNKNOWN;
	return false;
}

/*
 * Whether the process's resident pages have levelled off since its last census began. Only a census
 * can tell whether those pages are free memory in a library's own allocator.
 */
static bool has_newer_plateau(const struct snapshot *snapshot, const struct census_state *state)
{
	array_for_each(const struct finding, finding, snapshot->findings)
		if (finding->pid == state->pid && finding->kind == FINDING_PLATEAU &&
		    finding->layer == LAYER_PAGES && finding->elapsed_s > state->began_s)
			return true;
	return false;
}

static bool is_to_be_compared(const struct snapshot *snapshot, pid_t pid)
{
	array_for_each(const struct finding, early_growth, snapshot->early_growths)
		if (early_growth->kind == FINDING_IMBALANCE && early_growth->pid == pid)
			return true;
	return false;
}

static enum need need_of(const struct live_census *live, const struct snapshot *snapshot,
			 const struct process *process, const struct census_state *state)
{
	struct growth_signs signs = growth_signs_of(snapshot, process);
	double now_s = snapshot->elapsed_s, gap_s = now_s - state->tried_s;
	double age_s = state->tried_s - state->growing_since_s;
	s64 change_bytes = ABS(size_of(snapshot, process) - state->tried_bytes);

	if (state->is_requested)
		return NEED_REQUESTED;
	if (last_incident_s(snapshot, process->pid) > state->tried_s &&
	    (!state->tried_s || gap_s >= FIRST_GAP_S))
		return NEED_INCIDENT;
	if (process->on_standby)
		return NEED_NONE;
	if (live->seeks_holders && (signs.lacks_holder || signs.has_unmeasured ||
				    (signs.lacks_line && !snapshot->no_probes))) {
		bool is_quick =
			state->growth_censuses < QUICK_CENSUSES * (1U + signs.has_unmeasured);

		if (gap_s >= (is_quick ? FIRST_GAP_S * !signs.has_unmeasured
				       : CLAMP(age_s / 2, FIRST_GAP_S, MAX_GAP_S)))
			return signs.has_verdict ? NEED_HOLDER : NEED_EVIDENCE;
	}
	if (is_to_be_compared(snapshot, process->pid) && gap_s >= FIRST_GAP_S)
		return NEED_COMPARISON;
	if (state->is_large && !state->tried_s)
		return NEED_FIRST;
	/* Space out the censuses that only update sizes, so that they use at most CPU_SHARE. */
	if (signs.has_verdict &&
	    gap_s >= CLAMP(MAX(age_s * 2, state->cost_s / CPU_SHARE), 4 * FIRST_GAP_S, MAX_GAP_S))
		return NEED_REFRESH;
	/*
	 * The roles of the tensors that persist between steps are unknown if the job was still
	 * creating them during the last census.
	 */
	if (!state->saw_steps && now_s > ATTACH_S && !signs.grows &&
	    (tensors_of(snapshot, process->pid).floor_bytes >
		     state->tried_tensor_bytes + LEAST_ROLE_BYTES ||
	     lacks_host_roles(snapshot, process->pid)))
		return NEED_ROLES;
	if (census_finds_causes(process) && has_newer_plateau(snapshot, state))
		return NEED_PLATEAU;
	if (state->is_in_doubt && now_s > ATTACH_S && !signs.grows)
		return NEED_REFRESH;
	/*
	 * Refresh after a large change in size, so that an OOM kill is reported with a recent
	 * census.
	 */
	return now_s > ATTACH_S && gap_s >= FIRST_GAP_S &&
			       change_bytes >= MAX(LARGE_BYTES, state->tried_bytes / CHANGE_PARTS)
		       ? NEED_REFRESH
		       : NEED_NONE;
}

/*
 * Whether brief censuses cannot explain the growth: a growing container is not among what they
 * read, or two have found no holder for it. A tentative holder, or free memory that grows, gets
 * more of them to confirm it.
 */
static bool needs_complete_census(const struct census_state *state, struct growth_signs signs)
{
	bool has_candidate = state->gains_free;

	if (!signs.grows || !is_brief(state->latest))
		return false;
	array_for_each(const struct holder, holder, state->latest->holders) {
		if (holder->retained_bytes == UNKNOWN && signs.has_unmeasured)
			return true;
		has_candidate |= holder->is_tentative;
	}
	return signs.lacks_holder && state->brief_count >= (has_candidate ? QUICK_CENSUSES : 2);
}

/* Chooses `max_doubtful_bytes` of struct census_limits, and so whether the census may be brief. */
static s64 doubt_allowed(const struct census_state *state, enum need need)
{
	if (state->needs_libraries || need == NEED_PLATEAU || need == NEED_COMPARISON ||
	    need >= NEED_INCIDENT)
		return 0;
	return need == NEED_FIRST || state->growing_since_s > 0 ? INT64_MAX : LIBRARY_BYTES;
}

static struct census_state *state_of(struct live_census *live, const struct snapshot *snapshot,
				     const struct process *process)
{
	struct census_state *state =
		g_hash_table_lookup(live->states, GINT_TO_POINTER(process->pid));

	if (!state) {
		state = g_new(struct census_state, 1);
		*state = (struct census_state){process->pid, process->serial,
					       .history = variable_history_open()};
		g_hash_table_insert(live->states, GINT_TO_POINTER(process->pid), state);
	}
	state->is_large |=
		snapshot->elapsed_s <= ATTACH_S &&
		size_of(snapshot, process) - MAX(snapshot->account.growth_bytes, 0) >= LARGE_BYTES;
	struct growth_signs signs = growth_signs_of(snapshot, process);

	if (!signs.grows && !process->exited) {
		state->growing_since_s = state->growth_censuses = 0;
		state->brief_count = is_brief(state->latest);
		state->needs_libraries = false;
	} else if (!state->growing_since_s || signs.has_verdict > state->had_verdict) {
		state->growing_since_s = snapshot->elapsed_s;
		state->growth_censuses = 0;
	}
	if (!state->needs_libraries && needs_complete_census(state, signs)) {
		state->needs_libraries = true;
		state->growth_censuses = 0;
	}
	state->had_verdict = signs.has_verdict;
	return state;
}

static double reserved_credit_s(enum need need)
{
	if (need == NEED_COMPARISON)
		return RESERVED_FROM_COMPARISON_S;
	return need == NEED_ROLES ? RESERVED_FROM_ROLES_S : RESERVED_CREDIT_S;
}

void live_census_update(struct live_census *live, const struct snapshot *snapshot)
{
	const struct process *chosen = NULL;
	enum need most = NEED_NONE;

	live->credit_s = MIN(live->credit_s + (snapshot->elapsed_s - live->credited_s) * CPU_SHARE,
			     MAX_CREDIT_S);
	live->credited_s = snapshot->elapsed_s;
	array_for_each(const struct process, process, snapshot->processes) {
		struct census_state *state = state_of(live, snapshot, process);
		enum need need =
			process->exited ? NEED_NONE : need_of(live, snapshot, process, state);

		if (need <= NEED_EVIDENCE &&
		    (live->credit_s < reserved_credit_s(need) ||
		     (!state->latest && snapshot->censuses->len >= MAX_CENSUSES)))
			continue;
		if (need > most || (chosen && need == most &&
				    size_of(snapshot, process) > size_of(snapshot, chosen))) {
			chosen = process;
			most = need;
		}
	}
	/* On a busy machine a census can take a minute, so a routine one gives way to an urgent
	 * one. */
	if (live->census_job && most >= NEED_HOLDER && live->busy_need < NEED_HOLDER &&
	    chosen->pid != live->busy->pid)
		live_census_cancel(live);
	if (live->census_job)
		census_job_update(live->census_job, snapshot);
	if (!chosen || live->census_job || (live->credit_s <= 0 && most != NEED_REQUESTED) ||
	    !quota_permits(LEAST_SPARE_BYTES, OMITTED_CENSUS))
		return;
	live->busy = state_of(live, snapshot, chosen);
	live->busy_need = most;
	live->busy->is_requested = false;
	live->busy->began_s = snapshot->elapsed_s;
	live->busy->tried_tensor_bytes = tensors_of(snapshot, chosen->pid).bytes;
	live->busy->saw_steps |= tensors_of(snapshot, chosen->pid).floor_bytes > 0 ||
				 lacks_host_roles(snapshot, chosen->pid);
	live->busy->tried_bytes = size_of(snapshot, chosen);
	live->busy->growth_censuses += most == NEED_HOLDER || most == NEED_EVIDENCE;
	double rise_s = snapshot->elapsed_s - (live->busy->growing_since_s ?: snapshot->elapsed_s);
	GArray *blocks =
		live->probes.list_blocks(live->probes.context, chosen->pid, rise_s + UNNOTICED_S);

	live->census_job = census_job_start(snapshot, chosen->pid, blocks,
					    live->seeks_holders ? live->busy->history : NULL,
					    live->own_names, doubt_allowed(live->busy, most));
}

void live_census_cancel(struct live_census *live)
{
	g_clear_pointer(&live->census_job, census_job_close);
	live->busy = NULL;
}

void live_census_request(struct live_census *live, pid_t pid)
{
	struct census_state *state = g_hash_table_lookup(live->states, GINT_TO_POINTER(pid));

	if (state)
		state->is_requested = true;
}
