/* The `diff` command: reads two saved reports, and prints what changed. */
#include "base/log.h"
#include "cli/commands.h"
#include "cli/output_file.h"
#include "cli/replay.h"
#include "cli/replay_many_recordings.h"
#include "diagnose/thresholds.h"
#include "model/report_history.h"
#include "output/diff_output.h"

/*
 * Chooses the time at which one side of the diff is read. Two --at options give the old time and
 * the new time. With two files, a single --at applies to both, and the default is the end of each.
 * With one file, a single --at gives the old time, and the default compares the first report with
 * the last.
 */
static struct moment moment_for(const struct options *options, enum side side)
{
	if (options->at_count == SIDE_COUNT)
		return options->at[side];
	if (options->file_count == SIDE_COUNT)
		return options->at[0];
	if (side == NEW)
		return (struct moment){.kind = MOMENT_BEFORE_END};
	return options->at_count ? options->at[0] : (struct moment){.kind = MOMENT_ELAPSED};
}

static s64 live_bytes(const struct snapshot *report)
{
	s64 bytes = 0;

	array_for_each(const struct row, row, report->rows)
		if (row->kind != MEMORY_FILE && row->kind != MEMORY_HEAP_FREED && !row->windowed)
			bytes += row->bytes;
	return bytes;
}

/*
 * An interpreter frees all its memory as it exits, including what it leaked. Returns the index of
 * the last report before that drop.
 */
static u32 before_teardown(struct recording *recording, u32 index)
{
	const struct stamp *stamps = (const void *)recording_stamps(recording)->data;
	g_autoptr(Snapshot) last = recording_read(recording, index);

	if (!last || !replay_has_ended(last))
		return index;
	for (s64 bytes = live_bytes(last);
	     index && last->elapsed_s - stamps[index].elapsed_s < TEARDOWN_S; index--) {
		g_autoptr(Snapshot) earlier = recording_read(recording, index - 1);

		if (!earlier || (earlier->processes->len && live_bytes(earlier) <= bytes))
			break;
		bytes = live_bytes(earlier);
	}
	return index;
}

static int read_side(struct recording *recording, const char *path, const struct options *options,
		     enum side side, struct snapshot **out)
{
	struct moment moment = moment_for(options, side);
	u32 index;
	int error = replay_find(recording_stamps(recording), path, &moment, &index);

	if (error)
		return error;
	if (moment.kind == MOMENT_BEFORE_END && !moment.text)
		index = before_teardown(recording, index);
	*out = replay_read(recording, NULL, index, options);
	if (!*out)
		return log_error(-EBADMSG, "%s cannot be read at that time; try another --at",
				 path);
	if (side == NEW)
		replay_explain(recording, *out, options);
	return 0;
}

static int read_job(struct catalog *catalog, const GPtrArray *paths, const struct options *options,
		    enum side side, struct snapshot **out)
{
	struct moment moment = moment_for(options, side);
	g_autoptr(GPtrArray) reports = NULL;
	int error = job_replay_read(paths, &moment, false, catalog, options, &reports);

	if (error)
		return error;
	*out = snapshot_ref(series_latest(reports));
	/* A diff prints no notes, so warn here if one side lacks a part of the job. */
	for (u32 i = 0; i < (*out)->verdict_notes; i++)
		log_warning("%s", (const char *)(*out)->notes->pdata[i]);
	return 0;
}

/*
 * Reads the old or the new report. `*recording` stays open, since the other report may be in the
 * same file.
 */
static int read_argument(struct catalog *catalog, const struct options *options, enum side side,
			 struct recording **recording, struct snapshot **out)
{
	const char **argument = &options->files[side == OLD ? 0 : options->file_count - 1];
	g_autoptr(GPtrArray) paths = job_replay_expand(argument, 1);
	const char *path = g_intern_string(paths->pdata[0]);

	if (paths->len > 1)
		return read_job(catalog, paths, options, side, out);
	if (!g_str_equal(*argument, options->files[0]))
		g_clear_pointer(recording, recording_close);
	int error = *recording ? 0 : recording_open(path, catalog, recording);

	return error ?: read_side(*recording, path, options, side, out);
}

static int write_comparison(const struct comparison *comparison, const struct options *options)
{
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(Sink) sink = NULL;
	struct view_options view;
	int error = sink_open_output(options, &sink);

	if (error)
		return error;
	view = sink_view(sink, options);
	(options->format == FORMAT_JSON   ? diff_json
	 : options->format == FORMAT_HTML ? diff_html
					  : diff_text)(text, comparison, &view);
	return sink_append(sink, text);
}

static int diff(struct catalog *catalog, const struct options *options)
{
	const char *old_path = options->files[0],
		   *new_path = options->files[options->file_count - 1];
	g_autoptr(Recording) recording = NULL;
	g_autoptr(Snapshot) old = NULL, new = NULL;
	int error = read_argument(catalog, options, OLD, &recording, &old)
			    ?: read_argument(catalog, options, NEW, &recording, &new);

	return error
		       ?: write_comparison(
				  &(struct comparison){
					  {old_path, new_path},
					  {old, new},
					  comparison_drop_recounted(
						  old, new, g_str_equal(old_path, new_path))},
				  options);
}

enum exit_code command_diff(const struct options *options)
{
	struct catalog *catalog = catalog_open();
	int error = diff(catalog, options);

	catalog_close(catalog);
	return exit_code_of(error);
}
