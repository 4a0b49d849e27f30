/* The `diff` command: reads two saved reports, and prints what changed. */
#include "base/log.h"
#include "cli/commands.h"
#include "cli/replay.h"
#include "cli/sink.h"
#include "output/diff_output.h"

/*
 * Two --at are the old time and the new. With two files, one --at is for both, and the default is
 * the end of each. With one file, it is the old time, and the default is from first to last.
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

static int read_side(struct recording *recording, const char *path, const struct options *options,
		     enum side side, struct snapshot **out)
{
	struct moment moment = moment_for(options, side);
	u32 index;
	int error = replay_find(recording, path, &moment, &index);

	if (error)
		return error;
	*out = replay_read(recording, NULL, index, options);
	if (!*out)
		return log_error(-EBADMSG, "%s cannot be read at that time; try another --at",
				 path);
	if (side == NEW)
		replay_explain(recording, *out, options);
	return 0;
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
	g_autoptr(Recording) old_recording = NULL, new_recording = NULL;
	g_autoptr(Snapshot) old = NULL, new = NULL;
	int error = recording_open(old_path, catalog, &old_recording);

	if (!error && !g_str_equal(old_path, new_path))
		error = recording_open(new_path, catalog, &new_recording);
	error = error ?: read_side(old_recording, old_path, options, OLD, &old);
	error = error ?: read_side(new_recording ?: old_recording, new_path, options, NEW, &new);
	return error
		       ?: write_comparison(&(struct comparison){{old_path, new_path}, {old, new}},
					   options);
}

enum exit_code command_diff(const struct options *options)
{
	struct catalog *catalog = catalog_open();
	int error = diff(catalog, options);

	catalog_close(catalog);
	return exit_code_of(error);
}
