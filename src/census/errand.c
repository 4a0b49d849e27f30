/* Copies what the thread needs out of a snapshot, and runs the census. */
#include "census/errand.h"

#include "base/clock.h"
#include "base/log.h"
#include "census/census.h"
#include "census/threads.h"

/* Lower than the command's limits, since a watch may run for weeks beside the job. */
#define MAX_NODES (3 << 20)
#define MAX_S 20
#define MAX_OWNERS 40
#define MAX_LINES 256
#define THREADS_S 0.3

/* Moves the holders into the result, and returns the lines. */
static GArray *take_latest(struct errand *errand)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&errand->lock);

	array_for_each(const struct holder, holder, errand->to_measure->holders)
		snapshot_add_holder(errand->result, holder);
	return g_array_ref(errand->lines);
}

static bool take(struct errand *errand)
{
	u64 start_ns = monotonic_ns();
	struct census_subject *subject;

	if (census_subject_open(errand->pid, errand->with_gpus,
				(struct census_limits){MAX_NODES, MAX_S, &errand->is_cancelled},
				&subject))
		return false;
	census_subject_find_own(subject, errand->own_names);
	struct survey *survey = census_take(subject);

	if (!survey)
		return false;
	survey->is_for_growth = errand->is_for_growth;
	census_report(survey, MAX_OWNERS, errand->result);
	struct census *census = &g_array_index(errand->result->censuses, struct census, 0);
	bool is_whole =
		census_subject_is_alive(subject) && !g_atomic_int_get(&errand->is_cancelled);

	g_autoptr(GArray) lines = take_latest(errand);

	census->elapsed_s = errand->began_s + (double)(monotonic_ns() - start_ns) / NS_PER_S;
	if (is_whole && errand->history)
		census_describe_growth(survey, errand->history, errand->began_s, lines,
				       errand->blocks, errand->result);
	if (is_whole && !lines->len)
		census->still_s =
			census_watch_threads(subject, THREADS_S, errand->result) ? THREADS_S : 0;
	log_debug("census of pid %d: %" PRId64 " objects, %.3f s of CPU", errand->pid,
		  census->objects, (double)clock_ns(CLOCK_THREAD_CPUTIME_ID) / NS_PER_S);
	census_close(survey);
	return is_whole;
}

static void *run(void *data)
{
	struct errand *errand = data;

	if (!take(errand))
		g_clear_pointer(&errand->result, snapshot_unref);
	errand->cpu_s = (double)clock_ns(CLOCK_THREAD_CPUTIME_ID) / NS_PER_S;
	g_atomic_int_set(&errand->is_done, true);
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

void errand_update(struct errand *errand, const struct snapshot *snapshot)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&errand->lock);
	const GArray *lists[] = {snapshot->findings, snapshot->suspicions};

	g_clear_pointer(&errand->lines, g_array_unref);
	snapshot_unref(errand->to_measure);
	errand->lines = array_new(struct growing_line);
	errand->to_measure = snapshot_new();
	g_array_set_clear_func(errand->lines, clear_line);
	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		array_for_each(const struct finding, finding, lists[i])
			if (finding->pid == errand->pid && finding_wants_holder(finding))
				add_lines(errand->lines, finding->stack);
	array_for_each(const struct holder, known, snapshot->holders) {
		struct holder holder = *known;

		holder.kept_at = holder.cleared_at = (struct statement){0};
		if (holder.pid == errand->pid && holder.address)
			snapshot_add_holder(errand->to_measure, &holder);
	}
}

struct errand *errand_start(const struct snapshot *snapshot, pid_t pid, GArray *blocks,
			    struct variable_history *history, const GPtrArray *own_names)
{
	struct errand *errand = g_new(struct errand, 1);

	*errand = (struct errand){pid,
				  .began_s = snapshot->elapsed_s,
				  .history = history,
				  .own_names = own_names,
				  .blocks = blocks,
				  .result = snapshot_new()};
	g_mutex_init(&errand->lock);
	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts)
		errand->with_gpus |= account->pid == pid && account->tensor_bytes != UNKNOWN;
	errand_update(errand, snapshot);
	errand->is_for_growth = errand->lines->len || errand->to_measure->holders->len;
	errand->thread = g_thread_try_new("census", run, errand, NULL);
	if (!errand->thread) {
		g_clear_pointer(&errand->result, snapshot_unref);
		errand->is_done = true;
	}
	return errand;
}

void errand_close(struct errand *errand)
{
	g_atomic_int_set(&errand->is_cancelled, true);
	g_clear_pointer(&errand->thread, g_thread_join);
	snapshot_unref(errand->result);
	snapshot_unref(errand->to_measure);
	g_array_unref(errand->lines);
	g_array_unref(errand->blocks);
	g_mutex_clear(&errand->lock);
	g_free(errand);
}
