/* The footer of a text report: how accurate the report is, and what its marks mean. */
#include "base/text.h"
#include "output/text_sections.h"

/*
 * Writes `prefix`, then the distinct values of one string member of the processes, joined by "/".
 * `offset` is the member's offset in struct process.
 */
static void write_distinct(struct text_report *report, size_t offset, const char *prefix)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

	array_for_each(const struct process, process, report->snapshot->processes) {
		const char *value = G_STRUCT_MEMBER(const char *, process, offset);

		if (value && g_hash_table_add(seen, (void *)value))
			screen_printf(&report->screen, "%s%s",
				      g_hash_table_size(seen) > 1 ? "/" : prefix, value);
	}
}

void text_accuracy(struct text_report *report)
{
	const struct accuracy *accuracy = &report->snapshot->accuracy;
	struct screen *screen = &report->screen;
	double gap_s = 0;

	array_for_each(const struct process, process, report->snapshot->processes)
		gap_s = MAX(gap_s, process->attach_gap_s);
	screen_style(screen, STYLE_DIM);
	if (report->snapshot->no_probes)
		screen_printf(screen, "No probes");
	else
		screen_printf(screen, "Mode %s, overhead about %.1f%%", mode_names[accuracy->mode],
			      accuracy->overhead_pct);
	if (accuracy->neighbour_overhead_pct >= 0.5)
		screen_printf(screen, " (other processes up to %.1f%%)",
			      accuracy->neighbour_overhead_pct);
	if (accuracy->own_cpu_pct > 0)
		screen_printf(screen, ", our CPU %.1f%% of a core", accuracy->own_cpu_pct);
	write_distinct(report, offsetof(struct process, allocator), ", allocator ");
	write_distinct(report, offsetof(struct process, python), ", Python ");
	screen_printf(screen, ", ");
	screen_style(screen, accuracy->lost_events ? STYLE_CAUTION : STYLE_DIM);
	screen_printf(screen, "%" PRIu64 " events lost", accuracy->lost_events);
	screen_style(screen, STYLE_DIM);
	if (accuracy->truncated_stacks)
		screen_printf(screen, ", %" PRIu64 " of %" PRIu64 " stacks truncated",
			      accuracy->truncated_stacks,
			      MAX(accuracy->stacks, accuracy->truncated_stacks));
	if (gap_s >= 0.001)
		screen_printf(screen, ", new processes ran up to %s before being probed",
			      format_duration(gap_s).text);
	screen_printf(screen, ".");
}

void text_legend(struct text_report *report)
{
	static const struct {
		enum mark mark;
		const char *text;
	} legend[] = {
		{MARK_ESTIMATED, "Sizes with ~ are estimates."},
		{MARK_WINDOWED,
		 "Rows marked windowed were traced only briefly, and may have been freed since."},
		{MARK_INFERRED, "Inferred frames come from another thread's stack."},
		{MARK_FOLDED_ROWS, "--top shows more rows."},
		{MARK_FOLDED_FRAMES, "--verbose shows all frames."},
	};

	if (report->options->is_short) {
		report->marks &= ~(MARK_FOLDED_ROWS | MARK_FOLDED_FRAMES);
		screen_style(&report->screen, STYLE_DIM);
		screen_printf(&report->screen, "--top N, --layers or -v give the full report.");
	}
	for (size_t i = 0; i < G_N_ELEMENTS(legend); i++)
		if (report->marks & legend[i].mark)
			screen_printf(&report->screen, " %s", legend[i].text);
	screen_wrap(&report->screen, 2);
}

void text_note(struct screen *screen, const char *note)
{
	screen_styled(screen, STYLE_CAUTION, "note");
	screen_printf(screen, ": %s", note);
}
