/* The text report's chart of a job's ranks. */
#include "base/text.h"
#include "model/ranks.h"
#include "output/text_sections.h"
#include "output/text_table.h"

#define BAR_CELLS 10
/* At least this many ranks are shown however little room there is: enough for one machine. */
#define LEAST_RANK_ROWS 8

enum rank_column {
	COLUMN_RANK,
	COLUMN_HOST,
	COLUMN_PID,
	COLUMN_SIZES, /* a size and a bar for the host, then for GPUs */
	COLUMN_FINDING = COLUMN_SIZES + 2 * MEMORY_PLACE_COUNT,
	COLUMN_COUNT,
};

static const struct text_column columns[COLUMN_COUNT] = {
	{"rank", .is_numeric = true},
	{"host", .may_shrink = true},
	{"pid", .is_numeric = true, .may_go = true},
	{"host memory", .is_numeric = true},
	{"", .may_go = true},
	{"GPU memory", .is_numeric = true},
	{"", .may_go = true},
	{"finding", .takes_style = true},
};

struct rank_row {
	const struct rank *rank;
	const struct finding *finding; /* or NULL */
	double oddness;                /* distance from the median, relative to the largest rank */
};

struct rank_chart {
	struct text_table table;
	const struct text_report *report;
	s64 median_bytes[MEMORY_PLACE_COUNT], most_bytes[MEMORY_PLACE_COUNT];
};

static void fill_sizes(const struct rank_chart *chart, GString **cells, const s64 *bytes)
{
	for (enum memory_place place = 0; place < MEMORY_PLACE_COUNT; place++) {
		GString **size = &cells[COLUMN_SIZES + 2 * place];

		if (chart->most_bytes[place] <= 0)
			continue;
		g_string_append(size[0], format_size(bytes[place]).text);
		for (double cell = 0.5;
		     cell * (double)chart->most_bytes[place] < (double)bytes[place] * BAR_CELLS;
		     cell++)
			g_string_append(size[1], chart->report->options->columns ? "█" : "#");
	}
}

static void add_row(struct rank_chart *chart, const struct rank_row *row)
{
	const struct process *process = row->rank->process;
	GString **cells = text_table_add_row(
		&chart->table, row->finding ? screen_style_of(row->finding) : STYLE_DIM);

	g_string_printf(cells[COLUMN_RANK], "%d", process->rank);
	if (chart->report->snapshot->merged_count)
		text_append_printable(cells[COLUMN_HOST], process->host ?: "");
	g_string_printf(cells[COLUMN_PID], "%d", process->host_pid);
	fill_sizes(chart, cells, row->rank->bytes);
	g_string_append(cells[COLUMN_FINDING], row->finding ? finding_kind_names[row->finding->kind]
					       : process->exited ? "exited"
								 : "");
}

static struct rank_row row_of(const struct rank_chart *chart, const struct rank *rank)
{
	struct rank_row row = {.rank = rank};

	array_for_each(const struct finding, finding, chart->report->snapshot->findings)
		if (!row.finding && finding_needs_action(finding) &&
		    finding_applies_to(finding, rank->process))
			row.finding = finding;
	for (enum memory_place place = 0; place < MEMORY_PLACE_COUNT; place++)
		row.oddness += (double)ABS(rank->bytes[place] - chart->median_bytes[place]) /
			       (double)MAX(chart->most_bytes[place], 1);
	row.oddness += row.finding && row.finding->pid == rank->process->pid;
	return row;
}

static int oddest_first(const void *left, const void *right)
{
	return COMPARE(((const struct rank_row *)right)->oddness,
		       ((const struct rank_row *)left)->oddness);
}

static int in_order(const void *left, const void *right)
{
	return COMPARE(((const struct rank_row *)left)->rank,
		       ((const struct rank_row *)right)->rank);
}

static void write_heading(struct screen *screen, const struct rank *ranks, u32 count, u32 shown)
{
	screen_styled(screen, STYLE_BOLD, "Job %s", ranks->process->job);
	screen_printf(screen, ", %u", count);
	if (ranks->process->world_size > (s32)count)
		screen_printf(screen, " of its %d", ranks->process->world_size);
	screen_printf(screen, " ranks");
	if (shown < count)
		screen_printf(screen, ", of which these %u differ most from the median", shown);
	screen_printf(screen, ":");
	screen_wrap(screen, 2);
}

static void write_job(struct text_report *report, const struct rank *ranks, u32 count)
{
	struct rank_chart chart = {.table = text_table_of(columns, COLUMN_COUNT), report};
	g_autoptr(GArray) rows = array_new(struct rank_row);

	for (enum memory_place place = 0; place < MEMORY_PLACE_COUNT; place++) {
		chart.median_bytes[place] = ranks_median_bytes(ranks, count, place);
		for (u32 i = 0; i < count; i++)
			chart.most_bytes[place] =
				MAX(chart.most_bytes[place], ranks[i].bytes[place]);
	}
	for (u32 i = 0; i < count; i++) {
		struct rank_row row = row_of(&chart, &ranks[i]);

		g_array_append_val(rows, row);
	}
	g_array_sort(rows, oddest_first);
	g_array_set_size(rows, MIN(count, MAX(report->detail->list_items, LEAST_RANK_ROWS)));
	g_array_sort(rows, in_order);
	array_for_each(const struct rank_row, row, rows)
		add_row(&chart, row);
	if (rows->len < count) {
		GString **cells = text_table_add_row(&chart.table, STYLE_PLAIN);

		g_string_append(cells[COLUMN_RANK], "median");
		fill_sizes(&chart, cells, chart.median_bytes);
		report->marks |= MARK_FOLDED_ROWS;
	}
	write_heading(&report->screen, ranks, count, rows->len);
	text_table_write(&chart.table, &report->screen);
	text_gap(report);
}

void text_ranks(struct text_report *report)
{
	g_autoptr(GArray) ranks = ranks_list(report->snapshot);
	u32 job_count = 0;

	for_each_job(first, count, ranks) if (count > 1 && job_count++ < report->detail->list_items)
		write_job(report, &g_array_index(ranks, struct rank, first), count);
}
