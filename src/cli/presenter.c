/* Formats each report for every destination, and hands it to the thread that writes there. */
#include "cli/presenter.h"

#include "base/async_writer.h"
#include "base/log.h"
#include "cli/alerts.h"
#include "cli/listen.h"
#include "cli/output_file.h"
#include "output/export.h"
#include "output/findings_log.h"
#include "output/output.h"
#include "output/text_log.h"
#include "record/recorder.h"
#include "serve/server.h"

static const struct {
	output_fn *write;
	bool is_document; /* one output for the whole run, not one per report */
} formats[] = {
	[FORMAT_TEXT] = {output_text, false},
	[FORMAT_JSON] = {output_json, false},
	[FORMAT_HTML] = {output_html, true},
	[FORMAT_PPROF] = {output_pprof, true},
	[FORMAT_FOLDED] = {output_folded, true},
	[FORMAT_BCC] = {output_bcc, false},
	[FORMAT_TORCH_SNAPSHOT] = {output_torch_snapshot, true},
};

struct destination {
	struct sink *sink;
	struct async_writer *async_writer; /* NULL in a replay, where writes may block */
	bool is_replaced;                  /* each write replaces the file's content */
	u64 skipped_reports;
};

struct presenter {
	const struct options *options;
	GPtrArray *series;
	struct destination *output, *record; /* `record` is NULL without --record */
	u64 skipped_samples;
	bool document_is_due, is_finished;
	struct recorder *recorder; /* NULL once recording has failed */
	struct alerts *alerts;
	struct server *server;
	struct brief *brief;  /* the --brief log; or NULL */
	struct text_log *log; /* set when a watch writes short text to a pipe; else NULL */
};

static int write_text(void *context, const GString *data)
{
	struct destination *to = context;

	return to->is_replaced ? sink_replace(to->sink, data) : sink_append(to->sink, data);
}

static struct destination *destination_open(struct sink *sink, const struct options *options)
{
	struct destination *to = g_new0(struct destination, 1);

	to->sink = sink;
	if (command_watches(options->command))
		to->async_writer = async_writer_open(write_text, to);
	return to;
}

static void destination_close(struct destination *to)
{
	if (to && async_writer_close(to->async_writer)) {
		sink_close(to->sink);
		g_free(to);
	}
}

static int destination_error(const struct destination *to)
{
	return to && to->async_writer ? async_writer_error(to->async_writer) : 0;
}

static size_t destination_backlog_bytes(const struct destination *to)
{
	return to && to->async_writer ? async_writer_backlog_bytes(to->async_writer) : 0;
}

/* Takes ownership of `data`. */
static int destination_send(struct destination *to, GString *data)
{
	g_autoptr(GString) text = data;

	if (!to->async_writer)
		return write_text(to, text);
	async_writer_send_in_order(to->async_writer, g_steal_pointer(&text));
	return destination_error(to);
}

/* Whether this report must be left out, since too many before it are still unwritten. */
static bool destination_skips(struct destination *to, bool is_last)
{
	bool skips = !is_last && to->async_writer && async_writer_is_full(to->async_writer);

	to->skipped_reports += skips;
	return skips;
}

static void presenter_free(struct presenter *presenter)
{
	if (presenter->server)
		server_close(presenter->server);
	alerts_close(presenter->alerts);
	brief_close(presenter->brief);
	text_log_close(presenter->log);
	recorder_close(presenter->recorder);
	destination_close(presenter->record);
	destination_close(presenter->output);
	g_ptr_array_unref(presenter->series);
	g_free(presenter);
}

static int open_output(struct presenter *presenter)
{
	const struct options *options = presenter->options;
	struct sink *sink;
	int error = sink_open_output(options, &sink);

	if (error)
		return error;
	presenter->output = destination_open(sink, options);
	presenter->output->is_replaced = formats[options->format].is_document && sink_is_file(sink);
	struct view_options view = sink_view(sink, options);

	if (options->command == COMMAND_WATCH && options->format == FORMAT_TEXT &&
	    !options->brief && view.is_short && view.folds)
		presenter->log = text_log_open();
	return 0;
}

static int open_record(struct presenter *presenter)
{
	const struct options *options = presenter->options;
	struct sink *sink;
	int error = sink_open(options->record_path, options->force, &sink);

	if (error)
		return error;
	presenter->record = destination_open(sink, options);
	if (sink_is_at(presenter->output->sink, options->record_path))
		return log_error(-EINVAL,
				 "the output and --record are the same file; give each its own");
	presenter->recorder = recorder_open();
	return 0;
}

int presenter_open(const struct options *options, struct presenter **out)
{
	struct presenter *presenter = g_new0(struct presenter, 1);

	presenter->options = options;
	presenter->series = series_new();
	presenter->brief = options->brief ? brief_open() : NULL;
	if (options->alert_bytes)
		presenter->alerts = alerts_open((s64)options->alert_bytes, &options->view);

	int error = open_output(presenter);

	if (!error && options->record_path)
		error = open_record(presenter);
	if (!error && options->listen)
		error = listen_open(options, &presenter->server);
	if (error)
		presenter_free(presenter);
	else
		*out = presenter;
	return error;
}

static int write_output(struct presenter *presenter, bool is_last)
{
	const struct options *options = presenter->options;
	struct view_options view = sink_view(presenter->output->sink, options);
	GString *data = g_string_new(NULL);

	if (presenter->log)
		text_log_write(presenter->log, data, presenter->series, &view, is_last);
	else if (!presenter->brief)
		formats[options->format].write(data, presenter->series, &view);
	else
		(presenter->is_finished ? brief_conclude : brief_write)(
			presenter->brief, data, series_latest(presenter->series), &view);
	presenter->document_is_due = false;
	log_progress_end();
	return destination_send(presenter->output, data);
}

static int write_record(struct presenter *presenter, const struct snapshot *snapshot,
			bool is_sample)
{
	g_autoptr(GString) data = g_string_new(NULL);
	int error = (is_sample ? recorder_add_sample : recorder_add)(presenter->recorder, snapshot,
								     data);

	if (error)
		log_error(error,
			  "a report is too large for %s; leave out -a, or raise the minimum size "
			  "with -z",
			  presenter->options->record_path);
	else if (data->len)
		error = destination_send(presenter->record, g_steal_pointer(&data));
	if (error)
		g_clear_pointer(&presenter->recorder, recorder_close);
	return error;
}

int presenter_record_sample(struct presenter *presenter, const struct snapshot *sample)
{
	if (!presenter->recorder)
		return 0;
	if (!async_writer_is_full(presenter->record->async_writer))
		return write_record(presenter, sample, true);
	presenter->skipped_samples++;
	return 0;
}

void presenter_skim(struct presenter *presenter, const struct snapshot *snapshot)
{
	series_add(presenter->series, snapshot);
	if (presenter->alerts)
		alerts_check(presenter->alerts, snapshot);
}

/* The log of a CI job needs only the last text report. */
static bool is_written_at_end(const struct presenter *presenter)
{
	const struct options *options = presenter->options;

	if (options->command == COMMAND_CHECK && options->format == FORMAT_TEXT && !options->brief)
		return true;
	return formats[options->format].is_document && !presenter->output->is_replaced;
}

static int show(struct presenter *presenter, const struct snapshot *snapshot, bool is_last)
{
	bool records = presenter->record && presenter->recorder &&
		       !destination_skips(presenter->record, is_last);
	int record_error = records ? write_record(presenter, snapshot, false) : 0;

	presenter_skim(presenter, snapshot);
	if (presenter->server)
		server_publish(presenter->server, presenter->series, is_last);
	presenter->document_is_due = is_written_at_end(presenter);

	bool writes = !presenter->document_is_due && !destination_skips(presenter->output, is_last);
	int output_error = writes ? write_output(presenter, is_last) : 0;

	return record_error ?: output_error;
}

int presenter_show(struct presenter *presenter, const struct snapshot *snapshot)
{
	return show(presenter, snapshot, true);
}

int presenter_show_live(struct presenter *presenter, struct snapshot *snapshot, bool is_last)
{
	if (presenter->output->skipped_reports)
		snapshot_note(snapshot,
			      "%" PRIu64 " reports were left out of the output, which was not read "
			      "fast enough",
			      presenter->output->skipped_reports);
	if (presenter->record && presenter->record->skipped_reports)
		snapshot_note(snapshot,
			      "%" PRIu64
			      " reports were left out of the recording, which could not be "
			      "written fast enough",
			      presenter->record->skipped_reports);
	if (presenter->skipped_samples)
		snapshot_note(snapshot,
			      "%" PRIu64
			      " samples were left out of the recording, which could not be "
			      "written fast enough, so --rejudge may differ",
			      presenter->skipped_samples);
	return show(presenter, snapshot, is_last) ?: destination_error(presenter->record)
						  ?: destination_error(presenter->output);
}

size_t presenter_backlog_bytes(const struct presenter *presenter)
{
	return destination_backlog_bytes(presenter->output) +
	       destination_backlog_bytes(presenter->record);
}

static void explain_folded(const struct snapshot *snapshot, const struct view_options *view)
{
	if (__builtin_popcount(snapshot->layers & view->layers) > 1)
		log_info("folded stacks show the %s layer; use --layers to choose another",
			 layer_names[export_main_layer(snapshot, view)]);
}

static void explain_torch_snapshot(const struct snapshot *snapshot)
{
	if (!snapshot->segment_blocks->len)
		log_warning("the snapshot is empty: PyTorch's CUDA allocator had no segments, they "
			    "kept changing while being read, or the recording has none");
	else
		log_info("the snapshot shows pid %d; use -p to choose another",
			 export_segments_pid(snapshot));
}

int presenter_finish(struct presenter *presenter)
{
	const struct snapshot *last = series_latest(presenter->series);

	if (presenter->is_finished || !last)
		return 0;
	presenter->is_finished = true;
	int error =
		presenter->document_is_due || presenter->brief ? write_output(presenter, true) : 0;

	if (!error && presenter->options->format == FORMAT_FOLDED)
		explain_folded(last, &presenter->options->view);
	if (!error && presenter->options->format == FORMAT_TORCH_SNAPSHOT)
		explain_torch_snapshot(last);
	return error;
}

int presenter_close(struct presenter *presenter)
{
	if (!presenter)
		return 0;

	int error = presenter_finish(presenter) ?: destination_error(presenter->record)
						?: destination_error(presenter->output);

	presenter_free(presenter);
	return error;
}
