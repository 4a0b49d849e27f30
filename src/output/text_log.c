/*
 * The text log for a pipe. Each finding, census and note is printed once. The overview is printed
 * at the first verdict and at the end.
 */
#include "output/text_log.h"

#include "base/text.h"
#include "output/display_names.h"
#include "output/printed_findings.h"
#include "output/text_sections.h"

#define MOST_REMEMBERED_NOTES 1024

struct text_log {
	GArray *told;
	GHashTable *notes; /* the notes printed so far, with their digits removed */
	bool has_overview, has_census;
};

struct text_log *text_log_open(void)
{
	struct text_log *log = g_new0(struct text_log, 1);

	log->told = told_findings_new();
	log->notes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	return log;
}

void text_log_close(struct text_log *log)
{
	if (!log)
		return;
	g_array_unref(log->told);
	g_hash_table_unref(log->notes);
	g_free(log);
}

/* Every job grows while it starts, so start-up growth gets only the status line. */
static bool deserves_explaining(const struct finding *finding)
{
	return (finding_needs_action(finding) || finding->kind == FINDING_GPU_CACHE) &&
	       finding->cause != CAUSE_START_UP;
}

static GPtrArray *take_new_findings(struct text_log *log, const struct snapshot *snapshot)
{
	GPtrArray *findings = g_ptr_array_new();

	array_for_each(const struct finding, finding, snapshot->findings)
		if (deserves_explaining(finding) &&
		    told_findings_update(log->told, snapshot, finding) == NEWS_NEW)
			g_ptr_array_add(findings, (void *)finding);
	return findings;
}

/* A note whose figures have changed is the same note. */
static bool is_new_note(struct text_log *log, const char *note)
{
	GString *key = g_string_new(NULL);

	for (; *note; note++)
		if (!g_ascii_isdigit(*note) && *note != '.')
			g_string_append_c(key, *note);
	if (g_hash_table_size(log->notes) == MOST_REMEMBERED_NOTES)
		g_hash_table_remove_all(log->notes);
	return g_hash_table_add(log->notes, g_string_free(key, FALSE));
}

static void write_new_notes(struct text_log *log, struct text_report *report, bool is_last)
{
	const struct snapshot *snapshot = report->snapshot;

	for (u32 i = 0; i < snapshot->notes->len - snapshot->detail_notes; i++) {
		if (!is_new_note(log, snapshot->notes->pdata[i]) && !is_last)
			continue;
		text_note(&report->screen, snapshot->notes->pdata[i]);
		screen_end(&report->screen);
	}
}

static void write_status(struct screen *screen, const struct snapshot *snapshot)
{
	const struct finding *first = NULL;
	s64 host_bytes = 0, gpu_bytes = 0;
	u32 count = 0;

	array_for_each(const struct finding, finding, snapshot->findings)
		if (finding_needs_action(finding) && !count++)
			first = finding;
	array_for_each(const struct process, process, snapshot->processes)
		host_bytes = view_add(host_bytes, MAX(process_host_bytes(process), 0));
	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts)
		gpu_bytes = view_add(gpu_bytes, gpu_account_bytes(account));
	describe_time(g_string_append_c(screen->line, '['), snapshot->unix_time_ms);
	screen_printf(screen, "] host %s", format_size(host_bytes).text);
	if (gpu_bytes)
		screen_printf(screen, ", GPU %s", format_size(gpu_bytes).text);
	screen_printf(screen, "; ");
	if (first)
		text_verdict(screen, snapshot, first);
	else
		text_all_clear(screen, snapshot);
	if (count > 1)
		screen_printf(screen, " There %s %u more finding%s.", count > 2 ? "are" : "is",
			      count - 1, count > 2 ? "s" : "");
	screen_end(screen);
}

static void write_ended(struct text_log *log, struct screen *screen,
			const struct snapshot *snapshot)
{
	g_autoptr(Snapshot) ended =
		told_findings_take_ended(log->told, snapshot->elapsed_s, FINDING_LAPSE_S);

	array_for_each(const struct finding, finding, ended->findings)
		text_ending(screen, snapshot, finding);
}

static void explain(struct text_report *report, const GPtrArray *findings)
{
	for (u32 i = 0; i < findings->len; i++) {
		if (i < report->detail->findings) {
			text_finding(report, findings->pdata[i]);
			text_gap(report);
		} else {
			text_verdict(&report->screen, report->snapshot, findings->pdata[i]);
			screen_end(&report->screen);
		}
	}
}

static bool has_verdict(const struct snapshot *snapshot)
{
	array_for_each(const struct finding, finding, snapshot->findings)
		if (finding->cause == CAUSE_START_UP)
			return false;
	return !snapshot->still_watching && snapshot->processes->len;
}

void text_log_write(struct text_log *log, GString *out, const GPtrArray *series,
		    const struct view_options *options, bool is_last)
{
	struct text_report report = text_report_of(out, series, options, &text_pipe_detail);
	const struct snapshot *snapshot = report.snapshot;
	g_autoptr(GPtrArray) findings = take_new_findings(log, snapshot);
	bool gives_overview = is_last || (!log->has_overview && has_verdict(snapshot));
	u32 line_count;

	if (findings->len || gives_overview)
		text_title(&report);
	else
		write_status(&report.screen, snapshot);
	explain(&report, findings);
	write_ended(log, &report.screen, snapshot);
	if (gives_overview) {
		report.explained = findings;
		text_findings(&report);
		text_overview(&report);
		log->has_overview = true;
	}
	line_count = report.screen.line_count;
	if (!log->has_census)
		text_censuses(&report);
	log->has_census |= report.screen.line_count > line_count;
	write_new_notes(log, &report, is_last);
	if (gives_overview)
		text_legend(&report);
	if (gives_overview || report.screen.line_count > line_count)
		text_gap(&report);
	text_report_clear(&report);
}
