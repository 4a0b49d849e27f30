#include "cli/presenter.h"

#include "base/log.h"
#include "cli/alerts.h"
#include "cli/sink.h"
#include "output/export.h"
#include "output/output.h"
#include "record/recorder.h"
#include "serve/server.h"

static const struct {
	output_fn *write;
	bool is_document; /* one for the whole run, not one for each report */
} formats[] = {
	[FORMAT_TEXT] = {output_text, false},    [FORMAT_JSON] = {output_json, false},
	[FORMAT_HTML] = {output_html, true},     [FORMAT_PPROF] = {output_pprof, true},
	[FORMAT_FOLDED] = {output_folded, true},
};

struct presenter {
	const struct options *options;
	GPtrArray *series;
	struct sink *output;
	bool document_is_due;
	struct sink *record;
	struct recorder *recorder; /* NULL once it has failed */
	struct alerts *alerts;
	struct server *server;
};

static void presenter_free(struct presenter *presenter)
{
	if (presenter->server)
		server_close(presenter->server);
	alerts_close(presenter->alerts);
	recorder_close(presenter->recorder);
	sink_close(presenter->record);
	sink_close(presenter->output);
	g_ptr_array_unref(presenter->series);
	g_free(presenter);
}

static int open_record(struct presenter *presenter)
{
	const struct options *options = presenter->options;
	int error = sink_open(options->record_path, options->force, &presenter->record);

	if (error)
		return error;
	if (sink_is_at(presenter->output, options->record_path))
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
	if (options->alert_bytes)
		presenter->alerts = alerts_open((s64)options->alert_bytes, &options->view);

	int error = sink_open_output(options, &presenter->output);

	if (!error && options->record_path)
		error = open_record(presenter);
	if (!error && options->listen)
		error = server_open(options->listen, &options->view, &presenter->server);
	if (error)
		presenter_free(presenter);
	else
		*out = presenter;
	return error;
}

static int write_output(struct presenter *presenter)
{
	const struct options *options = presenter->options;
	struct view_options view = sink_view(presenter->output, options);
	g_autoptr(GString) data = g_string_new(NULL);
	bool is_document = formats[options->format].is_document;

	formats[options->format].write(data, presenter->series, &view);
	presenter->document_is_due = false;
	log_progress_end();
	return is_document && sink_is_file(presenter->output)
		       ? sink_replace(presenter->output, data)
		       : sink_append(presenter->output, data);
}

static int write_record(struct presenter *presenter, const struct snapshot *snapshot)
{
	g_autoptr(GString) data = g_string_new(NULL);
	int error = recorder_add(presenter->recorder, snapshot, data);

	if (error)
		log_error(error, "a report is too large for %s; leave out -a, or narrow it with -z",
			  presenter->options->record_path);
	else
		error = sink_append(presenter->record, data);
	if (error)
		g_clear_pointer(&presenter->recorder, recorder_close);
	return error;
}

void presenter_skim(struct presenter *presenter, const struct snapshot *snapshot)
{
	series_add(presenter->series, snapshot);
	if (presenter->alerts)
		alerts_check(presenter->alerts, snapshot);
}

int presenter_show(struct presenter *presenter, const struct snapshot *snapshot)
{
	int record_error = presenter->recorder ? write_record(presenter, snapshot) : 0;

	presenter_skim(presenter, snapshot);
	if (presenter->server)
		server_publish(presenter->server, presenter->series);
	presenter->document_is_due =
		formats[presenter->options->format].is_document && !sink_is_file(presenter->output);

	int output_error = presenter->document_is_due ? 0 : write_output(presenter);

	return record_error ?: output_error;
}

static void explain_folded(const struct snapshot *snapshot, const struct view_options *view)
{
	if (snapshot && __builtin_popcount(snapshot->layers & view->layers) > 1)
		log_info("folded stacks show the %s layer; --layers picks another",
			 layer_names[export_main_layer(snapshot, view)]);
}

int presenter_close(struct presenter *presenter)
{
	if (!presenter)
		return 0;

	int error = presenter->document_is_due ? write_output(presenter) : 0;

	if (!error && presenter->options->format == FORMAT_FOLDED)
		explain_folded(series_latest(presenter->series), &presenter->options->view);
	presenter_free(presenter);
	return error;
}
