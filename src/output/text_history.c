/* The sparklines of the text report: how the size in each table row has changed over time. */
#include "base/hash_table.h"
#include "output/text_sections.h"

/* Only this many rows per layer get a sparkline, since older reports keep no more than that. */
#define MOST_SPARKLINES 32

struct spark {
	u64 key;
	u32 index;
	s64 bytes[SPARKLINE_CELLS];
};

static void add_report(struct table *trends, const struct snapshot *snapshot, enum grouping by,
		       u32 cell)
{
	g_autofree u64 *keys = view_keys(snapshot, by);

	for (u32 i = 0; i < snapshot->rows->len; i++) {
		struct spark *trend = table_find(trends, keys[i]);

		if (trend)
			trend->bytes[cell] =
				view_add(trend->bytes[cell],
					 g_array_index(snapshot->rows, struct row, i).bytes);
	}
}

/*
 * Draws the sizes as bars scaled from zero, so that a small fluctuation does not look like growth.
 */
static char *sparkline(const s64 *bytes, u32 cells)
{
	static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
	GString *line = g_string_new(NULL);
	s64 most = 1;

	for (u32 i = 0; i < cells; i++)
		most = MAX(most, bytes[i]);
	for (u32 i = 0; i < cells; i++)
		g_string_append(line, bars[(int)(7.99 * (double)MAX(bytes[i], 0) / (double)most)]);
	return g_string_free(line, FALSE);
}

GPtrArray *text_history(const GPtrArray *series, const GArray *groups,
			const struct view_options *options)
{
	GPtrArray *history = g_ptr_array_new_with_free_func(g_free);
	struct table trends = TABLE_OF(struct spark);
	u32 cells = MIN(series->len, SPARKLINE_CELLS), seen[LAYER_COUNT] = {0};
	/* If the sparkline has a spare cell, it starts with a zero for the time of attach. */
	u32 blank = cells < SPARKLINE_CELLS;

	g_ptr_array_set_size(history, (int)groups->len);
	for (u32 i = 0; options->columns && i < groups->len; i++) {
		const struct view_group *group = &g_array_index(groups, struct view_group, i);

		if (seen[group->row.layer]++ < MOST_SPARKLINES && !group->row.windowed)
			((struct spark *)table_put(&trends, group->key, NULL))->index = i;
	}
	for (u32 cell = 0; trends.count && cell < cells; cell++)
		add_report(&trends, series->pdata[cell * (series->len - 1) / MAX(cells - 1, 1)],
			   options->by, blank + cell);
	table_for_each(const struct spark, trend, &trends)
		history->pdata[trend->index] = sparkline(trend->bytes, blank + cells);
	table_clear(&trends);
	return history;
}
