/*
 * Merges the recordings of one job. They are read one after another, so that only one is decoded in
 * memory at a time.
 */
#include "cli/replay_many_recordings.h"

#include <glob.h>
#include <sys/resource.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/align_machine_clocks.h"
#include "cli/replay.h"
#include "diagnose/job_findings.h"
#include "diagnose/rank_imbalance.h"
#include "diagnose/thresholds.h"
#include "model/censuses.h"
#include "model/ranks.h"
#include "model/report_history.h"
#include "record/merge.h"

#define HISTORY_POINTS 60
/* At most this many notes from the individual recordings are kept. */
#define MOST_MACHINE_NOTES 32

struct job_replay {
	const struct options *options;
	GArray *parts;         /* struct job_part */
	GPtrArray *reports;    /* the merged reports, oldest first */
	struct snapshot *last; /* the last of `reports` */
	bool is_at_end;
	s64 start_ms;
	GHashTable *pid_uses;
	GPtrArray *machine_notes;
	u32 omitted_note_count, rewound_count;
};

GPtrArray *job_replay_expand(const char *const *arguments, u32 count)
{
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

	for (u32 i = 0; i < count; i++) {
		bool is_folder = g_file_test(arguments[i], G_FILE_TEST_IS_DIR);
		g_autofree char *pattern =
			g_strconcat(arguments[i], is_folder ? "/*.rec" : "", NULL);
		glob_t found = {0};

		if ((!is_folder && g_file_test(pattern, G_FILE_TEST_EXISTS)) ||
		    glob(pattern, 0, NULL, &found))
			g_ptr_array_add(paths, g_strdup(arguments[i]));
		for (size_t j = 0; j < found.gl_pathc; j++)
			g_ptr_array_add(paths, g_strdup(found.gl_pathv[j]));
		globfree(&found);
	}
	return paths;
}

static void close_part(void *part)
{
	g_clear_pointer(&((struct job_part *)part)->recording, recording_close);
}

static int open_parts(struct job_replay *job, const GPtrArray *paths, struct catalog *catalog)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	struct rlimit files;

	if (!getrlimit(RLIMIT_NOFILE, &files))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
	pointers_for_each(const char, path, paths) {
		struct job_part part = {.path = path};

		if (!g_hash_table_add(seen, (void *)path))
			continue;
		if (recording_open(path, catalog, &part.recording))
			snapshot_note(job->last, "%s cannot be read, so its processes are missing",
				      path);
		else
			g_array_append_val(job->parts, part);
	}
	return job->parts->len
		       ? 0
		       : log_error(-EBADMSG, "none of the %u files can be read", paths->len);
}

static void plan_reports(struct job_replay *job, const GArray *stamps, u32 last, bool has_history)
{
	u32 stride = last / HISTORY_POINTS + 1;

	for (u32 index = has_history ? last % stride : last; index <= last; index += stride) {
		const struct stamp *stamp = &g_array_index(stamps, struct stamp, index);
		struct snapshot *report = index == last ? snapshot_ref(job->last) : snapshot_new();

		report->unix_time_ms = stamp->unix_time_ms;
		report->elapsed_s = stamp->elapsed_s;
		job->start_ms = stamp->unix_time_ms - (s64)(stamp->elapsed_s * 1000);
		g_ptr_array_add(job->reports, report);
	}
}

static bool has_incident(const struct snapshot *report)
{
	array_for_each(const struct finding, finding, report->findings)
		if (finding->kind >= FINDING_OOM_KILL)
			return true;
	return false;
}

/*
 * Ranks free all their memory as they exit, and can then no longer be compared. So the earlier
 * `steady` report is used for a job that has ended without an incident such as an OOM kill.
 */
static struct snapshot *choose_report(struct job_replay *job, struct snapshot *steady,
				      struct snapshot *last)
{
	if (!steady || !last)
		return last ?: steady;
	bool rewinds = replay_has_ended(last) && !has_incident(last);

	job->rewound_count += rewinds;
	return rewinds ? steady : last;
}

static void note_part(struct job_replay *job, const struct job_part *part,
		      const struct snapshot *report)
{
	const char *trouble = recording_trouble(part->recording);

	if (part->clock_error_ms)
		snapshot_note(
			job->last,
			"the clock of %s is %s %s the others', or it records another run; it is "
			"shown as if it had started with them",
			part->path, format_duration((double)ABS(part->clock_error_ms) / 1000).text,
			part->clock_error_ms > 0 ? "ahead of" : "behind");
	if (trouble || part->early_ms)
		snapshot_note(job->last,
			      "%s %s after %s; its processes are shown as they were then",
			      part->path, trouble ?: "ends before the others,",
			      format_duration((double)(part->end_ms - part->start_ms) / 1000).text);
	for (u32 i = 0; i < report->notes->len - report->detail_notes; i++) {
		const char *note = report->notes->pdata[i];

		if (job->machine_notes->len < MOST_MACHINE_NOTES)
			g_ptr_array_add(
				job->machine_notes,
				g_strdup_printf("%s: %s", report->host ?: part->path, note));
		else
			job->omitted_note_count++;
	}
}

static int add_history(struct job_replay *job, const struct job_part *part, s64 before_index,
		       struct merge_source *source)
{
	int error = 0;

	pointers_for_each(struct snapshot, report, job->reports) {
		s64 index = MIN(job_clock_index(part, report->unix_time_ms), before_index);
		g_autoptr(Snapshot) outline =
			index >= 0 && report != job->last
				? recording_read_outline(part->recording, index)
				: NULL;

		if (!outline)
			continue;
		source->host = outline->host ?: part->path;
		error = error ?: snapshot_merge(report, outline, source);
	}
	return error;
}

static int add_part(struct job_replay *job, struct job_part *part)
{
	g_autoptr(GHashTable) pids = g_hash_table_new(NULL, NULL);
	struct merge_source source = {job->pid_uses, pids, part->path,
				      (double)(part->start_ms - job->start_ms) / 1000};
	s64 index = job_clock_index(part, job->last->unix_time_ms);
	s64 steady_index = job->is_at_end
				   ? job_clock_index(part, part->end_ms - (s64)(TEARDOWN_S * 1000))
				   : UNKNOWN;
	struct rejudge *rejudge = NULL;
	int error = job->options->rejudge ? rejudge_open(part->recording, part->path, &rejudge) : 0;

	error = error ?: add_history(job, part, steady_index >= 0 ? steady_index : index, &source);
	g_autoptr(Snapshot) steady =
		error || steady_index < 0
			? NULL
			: replay_read(part->recording, rejudge, steady_index, job->options);
	g_autoptr(Snapshot) last =
		error || index < 0 ? NULL
				   : replay_read(part->recording, rejudge, index, job->options);
	const struct snapshot *chosen = choose_report(job, steady, last);

	if (chosen) {
		source.host = chosen->host ?: part->path;
		error = snapshot_merge(job->last, chosen, &source);
		note_part(job, part, chosen);
	} else if (!error) {
		snapshot_note(job->last, "%s has no report for that time", part->path);
	}
	rejudge_close(rejudge);
	close_part(part);
	return error == -E2BIG
		       ? log_error(error, "more than 512 of the recordings have the same pid; "
					  "open fewer at once")
		       : error;
}

static void note_missing_ranks(struct snapshot *report, const struct rank *ranks, u32 count)
{
	g_autoptr(GArray) missing = array_new(s32);
	u32 next = 0;

	for (s32 number = 0; number < MIN(ranks->process->world_size, MAX_RANK); number++) {
		while (next < count && ranks[next].process->rank < number)
			next++;
		if (next == count || ranks[next].process->rank != number)
			g_array_append_val(missing, number);
	}
	g_autofree char *text = rank_set_format(missing);

	if (missing->len)
		snapshot_note(report, "%s %s of job %s %s in none of the recordings at this time",
			      missing->len == 1 ? "rank" : "ranks", text, ranks->process->job,
			      missing->len == 1 ? "is" : "are");
}

/* Recomputes the imbalance findings over all ranks, since each machine compared only its own. */
static void judge_whole(struct snapshot *report)
{
	for (u32 i = report->findings->len; i-- > 0;)
		if (g_array_index(report->findings, struct finding, i).kind == FINDING_IMBALANCE)
			g_array_remove_index(report->findings, i);
	censuses_sort(report);
	imbalance_add_findings(report);
	if (report->early_growths->len)
		snapshot_note(report,
			      "the ranks differ in size, but %s has no recent census to say why",
			      process_name(snapshot_process(
				      report,
				      ((const struct finding *)(void *)report->early_growths->data)
					      ->pid)));
}

static void conclude(struct job_replay *job)
{
	struct snapshot *last = job->last;
	g_autoptr(GArray) ranks = ranks_list(last);

	for_each_job(first, count, ranks)
		note_missing_ranks(last, &g_array_index(ranks, struct rank, first), count);
	/* The notes added so far say what data is missing, so they are shown first. */
	last->verdict_notes = last->notes->len;
	judge_whole(last);
	if (job->rewound_count)
		snapshot_note(last,
			      "the job has ended, and is shown as it was just before it ended");
	pointers_for_each(const char, note, job->machine_notes)
		snapshot_note(last, "%s", note);
	if (job->omitted_note_count)
		snapshot_note(last,
			      "the recordings have %u more notes; open each one alone to see them",
			      job->omitted_note_count);
	pointers_for_each(struct snapshot, report, job->reports) {
		job_findings_merge(report);
		findings_sort(report);
	}
}

int job_replay_read(const GPtrArray *paths, const struct moment *moment, bool has_history,
		    struct catalog *catalog, const struct options *options, GPtrArray **out)
{
	g_autoptr(GArray) parts = array_new(struct job_part);
	g_autoptr(GPtrArray) reports = series_new();
	g_autoptr(GPtrArray) machine_notes = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) pid_uses = g_hash_table_new(NULL, NULL);
	g_autoptr(Snapshot) last = snapshot_new();
	struct job_replay job = {options,
				 parts,
				 reports,
				 last,
				 moment->kind == MOMENT_BEFORE_END && !moment->text,
				 .pid_uses = pid_uses,
				 .machine_notes = machine_notes};
	u32 index;

	g_array_set_clear_func(parts, close_part);
	int error = open_parts(&job, paths, catalog);
	g_autoptr(GArray) stamps = error ? NULL : job_clock_align(parts);

	if (error || (error = replay_find(stamps, "the job", moment, &index)))
		return error;
	plan_reports(&job, stamps, index, has_history);
	array_for_each(struct job_part, part, parts)
		error = error ?: add_part(&job, part);
	if (error)
		return error;
	/* Drop the leading reports from before any machine had reported. */
	while (reports->len > 1 && !((const struct snapshot *)reports->pdata[0])->merged_count)
		g_ptr_array_remove_index(reports, 0);
	conclude(&job);
	*out = g_steal_pointer(&reports);
	return 0;
}
