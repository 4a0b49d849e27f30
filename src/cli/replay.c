/* Finds a time in a recording, and narrows a report to what the options ask for. */
#include "cli/replay.h"

#include <math.h>

#include "base/log.h"
#include "base/text.h"
#include "output/display_names.h"

#define DAY_S 86400.0
/* A clock time may be off by this much, since people give it only to the minute. */
#define CLOCK_SLACK_S 60

static double seconds_of_day(s64 unix_time_ms)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_local(unix_time_ms / 1000);

	if (!time)
		return 0;
	return g_date_time_get_hour(time) * 3600 + g_date_time_get_minute(time) * 60 +
	       g_date_time_get_second(time);
}

static double distance_s(const struct stamp *stamp, const struct stamp *last,
			 const struct moment *moment)
{
	switch (moment->kind) {
	case MOMENT_BEFORE_END:
		return fabs(last->elapsed_s - moment->seconds - stamp->elapsed_s);
	case MOMENT_ELAPSED:
		return fabs(moment->seconds - stamp->elapsed_s);
	case MOMENT_OF_DAY:
		return fabs(
			remainder(moment->seconds - seconds_of_day(stamp->unix_time_ms), DAY_S));
	default:
		return fabs(moment->seconds - (double)stamp->unix_time_ms / 1000);
	}
}

bool replay_has_ended(const struct snapshot *report)
{
	array_for_each(const struct process, process, report->processes)
		if (!process->exited)
			return false;
	return true;
}

int replay_find(const GArray *stamps, const char *path, const struct moment *moment, u32 *index)
{
	const struct stamp *first = (const void *)stamps->data, *last = first + stamps->len - 1;
	double slack_s = moment->kind >= MOMENT_OF_DAY ? CLOCK_SLACK_S : 1, least_s = INFINITY;

	*index = moment->kind == MOMENT_ELAPSED ? 0 : stamps->len - 1;
	if (moment->kind <= MOMENT_ELAPSED && moment->seconds == 0)
		return 0;
	for (const struct stamp *stamp = first; stamp <= last; stamp++) {
		double off_s = distance_s(stamp, last, moment);

		slack_s =
			MAX(slack_s, stamp->elapsed_s - (stamp > first ? stamp[-1].elapsed_s : 0));
		if (off_s <= least_s) {
			least_s = off_s;
			*index = stamp - first;
		}
	}
	if (least_s <= slack_s)
		return 0;

	g_autoptr(GString) span = g_string_new(NULL);

	describe_time(span, first->unix_time_ms);
	describe_time(g_string_append(span, " to "), last->unix_time_ms);
	return log_error(-ERANGE, "--at %s is outside %s, which runs from %s (%s after attach)",
			 moment->text, path, span->str, format_duration(last->elapsed_s).text);
}

static bool is_below(const char *path, const char *ancestor)
{
	g_autofree char *folder = g_build_path("/", "/", ancestor, "/", NULL);
	g_autofree char *own = g_strconcat(path ?: "", "/", NULL);

	return path && g_str_has_prefix(own, folder);
}

static bool is_in_place(const struct target_options *target, const char *cgroup,
			const char *container)
{
	if (target->kind == TARGET_CONTAINER)
		return container && g_str_has_prefix(container, target->name);

	const char *name = target->name;

	return is_below(cgroup, g_str_has_prefix(name, "/sys/fs/cgroup/")
					? name + strlen("/sys/fs/cgroup")
					: name);
}

/* One pass finds all descendants, because parents are listed before their children. */
static GHashTable *chosen_pids(const struct snapshot *snapshot, const struct target_options *target)
{
	GHashTable *pids = g_hash_table_new(NULL, NULL);

	for (u32 i = 0; target_pid_at(target, i); i++)
		g_hash_table_add(pids, GINT_TO_POINTER(target_pid_at(target, i)));
	array_for_each(const struct process, process, snapshot->processes) {
		bool is_child = g_hash_table_contains(pids, GINT_TO_POINTER(process->parent_pid));

		if (target->kind == TARGET_PID
			    ? is_child && !target->no_children
			    : is_in_place(target, process->cgroup, process->container))
			g_hash_table_add(pids, GINT_TO_POINTER(process->pid));
	}
	return pids;
}

/* Keeps the elements of a GArray for which `condition` is true. It refers to each as `item`. */
#define KEEP_IF(type, array, condition)                                                            \
	do {                                                                                       \
		u32 kept = 0;                                                                      \
		array_for_each(const type, item, array)                                            \
			if (condition)                                                             \
				g_array_index(array, type, kept++) = *item;                        \
		g_array_set_size(array, kept);                                                     \
	} while (0)

/*
 * Clears an entry of `snapshot->rows`. It cannot be removed, since blocks refer to rows by index.
 */
static void empty_row(struct row *row)
{
	*row = (struct row){
		.layer = row->layer, .pid = UNKNOWN, .device = UNKNOWN, .stack = row->stack};
}

static bool has_pid(GHashTable *pids, pid_t pid)
{
	return g_hash_table_contains(pids, GINT_TO_POINTER(pid));
}

static void keep_target(struct snapshot *snapshot, const struct target_options *target)
{
	g_autoptr(GHashTable) pids = chosen_pids(snapshot, target);
	g_autoptr(GHashTable) cgroups = g_hash_table_new(g_str_hash, g_str_equal);
	u32 process_count = snapshot->processes->len;

	array_for_each(struct row, row, snapshot->rows)
		if (!has_pid(pids, row->pid))
			empty_row(row);
	KEEP_IF(struct process, snapshot->processes, has_pid(pids, item->pid));
	array_for_each(const struct process, process, snapshot->processes)
		g_hash_table_add(cgroups, (void *)(process->cgroup ?: ""));
	KEEP_IF(struct cgroup, snapshot->cgroups, g_hash_table_contains(cgroups, item->path));
	KEEP_IF(struct gpu_account, snapshot->gpu_accounts, has_pid(pids, item->pid));
	KEEP_IF(struct gpu_segment, snapshot->gpu_segments, has_pid(pids, item->pid));
	KEEP_IF(struct segment_block, snapshot->segment_blocks, has_pid(pids, item->pid));
	KEEP_IF(struct holder, snapshot->holders, has_pid(pids, item->pid));
	KEEP_IF(struct census, snapshot->censuses, has_pid(pids, item->pid));
	KEEP_IF(struct finding, snapshot->findings,
		item->pid ? has_pid(pids, item->pid)
			  : !item->cgroup || g_hash_table_contains(cgroups, item->cgroup));
	/* The host memory totals cover all watched processes, so they are invalid for a subset. */
	snapshot->account.known &= snapshot->processes->len == process_count;
}

static bool is_chosen_size(const struct options *options, s64 size_bytes)
{
	return (u64)size_bytes >= options->min_size_bytes &&
	       (u64)size_bytes <= options->max_size_bytes;
}

static bool filters_sizes(const struct options *options)
{
	return options->min_size_bytes || options->max_size_bytes != UINT64_MAX;
}

static void keep_sizes(struct snapshot *snapshot, const struct options *options)
{
	array_for_each(struct row, row, snapshot->rows) {
		s64 mean_bytes = row->count > 0 ? row->bytes / row->count
						: row->peak_bytes / MAX(row->peak_count, 1);

		if (row->pid == UNKNOWN || !is_chosen_size(options, mean_bytes))
			empty_row(row);
	}
	KEEP_IF(struct block, snapshot->blocks, is_chosen_size(options, item->size_bytes));
}

struct snapshot *replay_read(struct recording *recording, const struct rejudge *rejudge, u32 index,
			     const struct options *options)
{
	struct snapshot *snapshot = recording_read(recording, index);

	if (snapshot && rejudge)
		rejudge_apply(rejudge, snapshot);
	if (snapshot && options->target.kind != TARGET_NONE)
		keep_target(snapshot, &options->target);
	if (snapshot && filters_sizes(options))
		keep_sizes(snapshot, options);
	return snapshot;
}

void replay_explain(const struct recording *recording, const struct snapshot *snapshot,
		    const struct options *options)
{
	if (options->target.kind != TARGET_NONE && !snapshot->processes->len)
		log_warning("no process in that report matches; --by process lists them");
	if (options->older_given && options->older_ms)
		log_warning(
			"--older was fixed when the recording was made; only -o 0 overrides it");
	if (filters_sizes(options))
		log_info(
			"in a recording, -z and -Z choose stacks by the mean size of their blocks");
	if (options->view.show_allocs && !snapshot->blocks->len)
		log_warning(
			"that report does not list individual blocks; record with -a to keep them");
	if (recording_is_json(recording) && (options->view.by != BY_STACK || options->view.peak))
		log_warning(
			"saved JSON has only the stacks that were listed; --record keeps them all");
}
