/* Runs one census on its own thread, with inputs that are copied out of a snapshot. */
#include "census/census_thread.h"

#include "base/clock.h"
#include "base/log.h"
#include "census/census.h"
#include "census/stalled_threads.h"

/* These limits are lower than the `census` command's, since a watch may run for weeks. */
#define MAX_NODES (3 << 20)
#define MAX_S 20
#define MAX_OWNERS 40
#define MAX_LINES 256
#define THREADS_S 0.3

/*
 * Copies the containers to measure into the result. Returns a new reference to the array of source
 * lines whose allocations grow.
 */
static GArray *take_latest(struct census_job *census_job)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&census_job->lock);

	array_for_each(const struct holder, holder, census_job->to_measure->holders)
		snapshot_add_holder(census_job->result, holder);
	return g_array_ref(census_job->lines);
}

static bool take(struct census_job *census_job)
{
	u64 start_ns = monotonic_ns();
	struct census_subject *subject;

	if (census_subject_open(census_job->pid, census_job->with_gpus,
				(struct census_limits){MAX_NODES, MAX_S, &census_job->is_cancelled,
						       census_job->max_doubtful_bytes},
				&subject))
		return false;
	census_subject_find_own(subject, census_job->own_names);
	struct survey *survey = census_take(subject);

	if (!survey)
		return false;
	survey->is_for_growth = census_job->is_for_growth;
	census_job->doubtful_bytes = survey->graph.is_brief ? survey->graph.doubtful_bytes : 0;
	census_report(survey, MAX_OWNERS, census_job->result);
	struct census *census = &g_array_index(census_job->result->censuses, struct census, 0);
	bool is_whole =
		census_subject_is_alive(subject) && !g_atomic_int_get(&census_job->is_cancelled);

	g_autoptr(GArray) lines = take_latest(census_job);

	census->elapsed_s = census_job->began_s + (double)(monotonic_ns() - start_ns) / NS_PER_S;
	if (is_whole && census_job->history)
		census_describe_growth(survey, census_job->history, census_job->began_s, lines,
				       census_job->blocks, census_job->result);
	if (is_whole && !lines->len)
		census->still_s = census_watch_threads(subject, THREADS_S, census_job->result)
					  ? THREADS_S
					  : 0;
	log_debug("%scensus of pid %d: %" PRId64 " objects, %.3f s of CPU",
		  census->is_brief ? "brief " : "", census_job->pid, census->objects,
		  (double)clock_ns(CLOCK_THREAD_CPUTIME_ID) / NS_PER_S);
	census_close(survey);
	return is_whole;
}

static void *run(void *data)
{
	struct census_job *census_job = data;

	if (!take(census_job))
		g_clear_pointer(&census_job->result, snapshot_unref);
	census_job->cpu_s = (double)clock_ns(CLOCK_THREAD_CPUTIME_ID) / NS_PER_S;
	g_atomic_int_set(&census_job->is_done, true);
	return NULL;
}

static void clear_line(void *data)
{
	struct growing_line *line = data;

	g_free(line->file);
	g_free(line->function);
}

static void add_lines(GArray *lines, const struct stack *stack)
{
	for (u32 i = 0; stack && i < stack->depth && lines->len < MAX_LINES; i++) {
		const struct frame *frame = stack->frames[i];

		if (frame->kind != FRAME_PYTHON || frame->origin != ORIGIN_USER || !frame->file ||
		    !frame->function)
			continue;
		struct growing_line line = {g_strdup(frame->file), g_strdup(frame->function),
					    frame->line};

		g_array_append_val(lines, line);
	}
}

void census_job_update(struct census_job *census_job, const struct snapshot *snapshot)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&census_job->lock);
	const GArray *lists[] = {snapshot->findings, snapshot->early_growths};

	g_clear_pointer(&census_job->lines, g_array_unref);
	snapshot_unref(census_job->to_measure);
	census_job->lines = array_new(struct growing_line);
	census_job->to_measure = snapshot_new();
	g_array_set_clear_func(census_job->lines, clear_line);
	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		array_for_each(const struct finding, finding, lists[i])
			if (finding->pid == census_job->pid && finding_wants_holder(finding))
				add_lines(census_job->lines, finding->stack);
	array_for_each(const struct holder, known, snapshot->holders) {
		struct holder holder = *known;

		holder.kept_at = holder.cleared_at = (struct statement){0};
		if (holder.pid == census_job->pid && holder.address)
			snapshot_add_holder(census_job->to_measure, &holder);
	}
}

struct census_job *census_job_start(const struct snapshot *snapshot, pid_t pid, GArray *blocks,
				    struct variable_history *history, const GPtrArray *own_names,
				    s64 max_doubtful_bytes)
{
	struct census_job *census_job = g_new(struct census_job, 1);

	*census_job = (struct census_job){pid,
					  .began_s = snapshot->elapsed_s,
					  .max_doubtful_bytes = max_doubtful_bytes,
					  .history = history,
					  .own_names = own_names,
					  .blocks = blocks,
					  .result = snapshot_new()};
	g_mutex_init(&census_job->lock);
	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts)
		census_job->with_gpus |= account->pid == pid &&
					 (account->tensor_bytes != UNKNOWN ||
					  account->driver_bytes > 0 || account->nvml_bytes > 0);
	census_job_update(census_job, snapshot);
	census_job->is_for_growth = census_job->lines->len || census_job->to_measure->holders->len;
	census_job->thread = g_thread_try_new("census", run, census_job, NULL);
	if (!census_job->thread) {
		g_clear_pointer(&census_job->result, snapshot_unref);
		census_job->is_done = true;
	}
	return census_job;
}

void census_job_close(struct census_job *census_job)
{
	g_atomic_int_set(&census_job->is_cancelled, true);
	g_clear_pointer(&census_job->thread, g_thread_join);
	snapshot_unref(census_job->result);
	snapshot_unref(census_job->to_measure);
	g_array_unref(census_job->lines);
	g_array_unref(census_job->blocks);
	g_mutex_clear(&census_job->lock);
	g_free(census_job);
}
