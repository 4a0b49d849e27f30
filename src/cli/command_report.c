/* The report command: shows a recording as the live tool would have. */
#include "base/log.h"
#include "cli/commands.h"
#include "cli/presenter.h"
#include "cli/replay.h"
#include "cli/replay_many_recordings.h"
#include "model/report_history.h"

static bool has_leak(const struct snapshot *snapshot)
{
	array_for_each(const struct finding, finding, snapshot->findings)
		if (finding->kind == FINDING_LEAK)
			return true;
	return false;
}

/*
 * Shows the reports up to index `last`. --brief, and JSON without --at, print every report.
 * Otherwise only the last is shown, and some earlier ones serve as its history.
 */
static int replay(struct recording *recording, const struct rejudge *rejudge, u32 last,
		  const struct options *options, struct presenter *presenter, bool *leaks)
{
	bool shows_all = options->brief || (options->format == FORMAT_JSON && !options->at_count);
	u32 stride = shows_all || options->alert_bytes ? 1 : last / (SERIES_CAPACITY - 1) + 1;
	g_autoptr(Snapshot) latest = NULL;

	for (u32 index = 0; index <= last; index++) {
		bool is_wanted = index % stride == 0 || index + 1 >= last;
		struct snapshot *snapshot =
			is_wanted ? replay_read(recording, rejudge, index, options) : NULL;
		int error = 0;

		if (!snapshot)
			continue;
		if (latest && shows_all)
			error = presenter_show(presenter, latest);
		else if (latest)
			presenter_skim(presenter, latest);
		snapshot_unref(latest);
		latest = snapshot;
		if (error)
			return error;
	}
	if (!latest)
		return log_error(-EBADMSG, "%s has no report that can be read", options->files[0]);
	replay_explain(recording, latest, options);
	/* Repeat the warning in the HTML page, whose reader will not have seen stderr. */
	if (recording_trouble(recording) && options->format == FORMAT_HTML)
		snapshot_add_verdict_note(latest,
					  snapshot_printf(latest,
							  "the recording %s, so the job may have "
							  "gone on after its last report",
							  recording_trouble(recording)));
	*leaks = has_leak(latest);
	return presenter_show(presenter, latest);
}

static int report(struct catalog *catalog, const struct options *options, bool *leaks)
{
	const char *path = options->files[0];
	g_autoptr(Recording) recording = NULL;
	struct presenter *presenter = NULL;
	struct rejudge *rejudge = NULL;
	u32 last;
	int error = recording_open(path, catalog, &recording);

	error = error ?: replay_find(recording_stamps(recording), path, &options->at[0], &last);
	if (!error && options->rejudge)
		error = rejudge_open(recording, path, &rejudge);
	error = error ?: presenter_open(options, &presenter);
	error = error ?: replay(recording, rejudge, last, options, presenter, leaks);
	rejudge_close(rejudge);

	int closing_error = presenter_close(presenter);

	return error ?: closing_error;
}

static int report_job(struct catalog *catalog, const GPtrArray *paths,
		      const struct options *options, bool *leaks)
{
	g_autoptr(GPtrArray) reports = NULL;
	struct presenter *presenter = NULL;
	int error =
		presenter_open(options, &presenter)
			?: job_replay_read(paths, &options->at[0], options->format != FORMAT_JSON,
					   catalog, options, &reports);

	for (u32 i = 0; !error && i + 1 < reports->len; i++)
		presenter_skim(presenter, reports->pdata[i]);
	if (!error) {
		*leaks = has_leak(series_latest(reports));
		error = presenter_show(presenter, series_latest(reports));
	}
	int closing_error = presenter_close(presenter);

	return error ?: closing_error;
}

enum exit_code command_report(const struct options *given)
{
	g_autoptr(GPtrArray) paths = job_replay_expand(given->files, given->file_count);
	struct options expanded = *given, *options = &expanded;
	struct catalog *catalog = catalog_open();
	bool leaks = false;

	options->files = (const char **)paths->pdata;
	options->file_count = paths->len;
	enum exit_code code =
		exit_code_of(paths->len > 1 ? report_job(catalog, paths, options, &leaks)
					    : report(catalog, options, &leaks));

	catalog_close(catalog);
	return code == EXIT_DONE && leaks && options->fail_on_leak ? EXIT_LEAK : code;
}
