/* Puts the text report together from its parts, with as much detail as fits. */
#include "base/text.h"
#include "model/non_overlapping_rows.h"
#include "output/display_names.h"
#include "output/output.h"
#include "output/text_sections.h"

#define ANY UINT32_MAX

/* The levels of detail, from the most to the least. */
static const struct detail details[] = {
	{ANY, ANY, ANY, .callers = true, .headings = true, .spaced = true},
	{5, 3, 12, .callers = true, .headings = true, .spaced = true},
	{3, 2, 8, .callers = true, .headings = true, .spaced = true},
	{3, 1, 6, .callers = true, .headings = true, .spaced = true},
	{3, 1, 5, .headings = true, .spaced = true},
	{3, 1, 4, .spaced = true},
	{2, 1, 3, .spaced = true},
	{1, 1, 3, .spaced = true},
	{1, 1, 2, .spaced = false},
	{1, 1, 1, .spaced = false},
};

const struct detail text_pipe_detail = {
	3, 5, 20, .callers = true, .headings = true, .spaced = true};

void text_title(struct text_report *report)
{
	const struct snapshot *snapshot = report->snapshot;
	struct screen *screen = &report->screen;
	u32 count = snapshot->processes->len;

	screen_style(screen, STYLE_BOLD);
	screen_printf(screen, "[");
	describe_time(screen->line, snapshot->unix_time_ms);
	screen_printf(screen, "] ");
	if (snapshot->merged_count) {
		screen_printf(screen, "%u processes in %u recordings", count,
			      snapshot->merged_count);
	} else if (snapshot->by_container || !count) {
		screen_printf(screen, "%u process%s", count, count == 1 ? "" : "es");
	} else {
		describe_process(screen->line, snapshot,
				 g_array_index(snapshot->processes, struct process, 0).pid);
		if (count > 1)
			screen_printf(screen, " and %u more", count - 1);
	}
	screen_style(screen, STYLE_PLAIN);
	screen_printf(screen, snapshot->is_census ? ", a census that took %s" : ", %s since attach",
		      format_duration(snapshot->elapsed_s).text);
	screen_end(screen);
}

static void write_notes(struct text_report *report)
{
	const struct snapshot *snapshot = report->snapshot;
	struct screen *screen = &report->screen;
	u32 count = snapshot->notes->len - (report->options->is_short ? snapshot->detail_notes : 0);
	u32 shown = MIN(count, report->detail->list_items);

	for (u32 i = 0; i < shown; i++) {
		text_note(screen, snapshot->notes->pdata[i]);
		if (i + 1 == shown && shown < count)
			screen_printf(screen, " (--verbose shows %u more)", count - shown);
		screen_wrap(screen, 2);
	}
}

static void write_tables_and_totals(struct text_report *report)
{
	text_containers(report);
	text_ranks(report);
	text_tenants(report);
	text_totals(report);
}

void text_overview(struct text_report *report)
{
	write_tables_and_totals(report);
	text_ranking(report);
}

static void write_report(struct text_report *report)
{
	const struct snapshot *snapshot = report->snapshot;
	bool is_short = report->options->is_short;

	text_title(report);
	if (snapshot->is_census) {
		write_tables_and_totals(report);
		text_censuses(report);
		write_notes(report);
		return;
	}
	text_findings(report);
	text_gap(report);
	(is_short ? text_overview : write_tables_and_totals)(report);
	text_censuses(report);
	if (!is_short && !snapshot->no_probes)
		text_layers(report);
	text_gap(report);
	write_notes(report);
	if (!is_short)
		text_accuracy(report);
	text_legend(report);
	screen_end(&report->screen);
}

static int by_size(const void *left, const void *right)
{
	return COMPARE(((const struct view_group *)right)->row.bytes,
		       ((const struct view_group *)left)->row.bytes);
}

static GArray *rank_distinct_rows(const struct snapshot *snapshot,
				  const struct view_options *options)
{
	g_autoptr(GArray) rows = distinct_rows(snapshot);
	struct snapshot narrowed = *snapshot;

	narrowed.rows = rows;
	GArray *groups = view_groups(&narrowed, options);

	g_array_sort(groups, by_size);
	return groups;
}

struct text_report text_report_of(GString *out, const GPtrArray *series,
				  const struct view_options *options, const struct detail *detail)
{
	const struct snapshot *snapshot = series_latest(series);
	struct view_options every_row = *options;

	every_row.top = 0;
	if (options->lines && options->by == BY_STACK)
		every_row.by = BY_USER_FRAMES;
	if (options->folds || options->is_short)
		every_row.by = BY_LINE;
	GArray *groups =
		(options->is_short ? rank_distinct_rows : view_groups)(snapshot, &every_row);

	return (struct text_report){
		.screen = screen_of(out, options),
		.series = series,
		.snapshot = snapshot,
		.options = options,
		.detail = detail,
		.groups = groups,
		.history = text_history(series, groups, &every_row),
		.quoted = g_ptr_array_new(),
	};
}

void text_report_clear(struct text_report *report)
{
	screen_clear(&report->screen);
	g_array_unref(report->groups);
	g_ptr_array_unref(report->history);
	g_ptr_array_unref(report->quoted);
}

void output_text(GString *out, const GPtrArray *series, const struct view_options *options)
{
	bool is_census = series_latest(series)->is_census;
	struct text_report report = text_report_of(
		out, series, options, options->folds && !is_census ? &text_pipe_detail : details);
	size_t start = out->len;

	write_report(&report);
	while (options->lines && !is_census && report.screen.line_count >= options->lines &&
	       report.detail + 1 < details + G_N_ELEMENTS(details)) {
		g_string_truncate(out, start);
		g_ptr_array_set_size(report.quoted, 0);
		report.screen.line_count = report.marks = 0;
		report.detail++;
		write_report(&report);
	}
	text_report_clear(&report);
}
