/* Measures a table's columns, and pads or cuts its cells. */
#include "output/text_table.h"

#define GUTTER 2
#define NARROWEST_CELL 12

static void free_cell(void *cell)
{
	g_string_free(cell, TRUE);
}

struct text_table text_table_of(const struct text_column *columns, u32 column_count)
{
	struct text_table table = {columns, column_count, g_ptr_array_new_with_free_func(free_cell),
				   array_new(enum style)};
	GString **titles = text_table_add_row(&table, STYLE_DIM);

	for (u32 i = 0; i < column_count; i++)
		g_string_append(titles[i], columns[i].title);
	return table;
}

GString **text_table_add_row(struct text_table *table, enum style style)
{
	g_array_append_val(table->styles, style);
	for (u32 i = 0; i < table->column_count; i++)
		g_ptr_array_add(table->cells, g_string_new(NULL));
	return (GString **)table->cells->pdata + table->cells->len - table->column_count;
}

/* Shrinks or drops one column. Returns false if the table cannot get any narrower. */
static bool narrow(const struct text_table *table, u32 *widths)
{
	u32 *widest = NULL;

	for (u32 i = 0; i < table->column_count; i++)
		if (table->columns[i].may_shrink && widths[i] > (widest ? *widest : NARROWEST_CELL))
			widest = &widths[i];
	if (widest)
		return --*widest;
	for (u32 i = 0; i < table->column_count; i++) {
		if (table->columns[i].may_go && widths[i]) {
			widths[i] = 0;
			return true;
		}
	}
	return false;
}

static void measure(const struct text_table *table, u32 screen_columns, u32 *widths)
{
	u32 total;

	for (u32 i = table->column_count; i < table->cells->len; i++) {
		const GString *cell = table->cells->pdata[i];
		u32 column = i % table->column_count;

		if (cell->len)
			widths[column] =
				MAX(MAX(widths[column], strlen(table->columns[column].title)),
				    MIN(screen_width(cell->str), screen_columns ?: UINT32_MAX));
	}
	do {
		total = 0;
		for (u32 i = 0; i < table->column_count; i++)
			total += widths[i] ? widths[i] + GUTTER : 0;
	} while (screen_columns && total > screen_columns + GUTTER && narrow(table, widths));
}

static void write_row(const struct text_table *table, u32 row, const u32 *widths,
		      struct screen *screen)
{
	u32 start = 0;

	for (u32 i = 0; i < table->column_count; i++) {
		GString *cell = table->cells->pdata[row * table->column_count + i];

		if (widths[i] && cell->len) {
			screen_cut(cell, widths[i]);
			screen_pad(screen, start + (table->columns[i].is_numeric
							    ? widths[i] - screen_width(cell->str)
							    : 0));
			if (!row || table->columns[i].takes_style)
				screen_style(screen, g_array_index(table->styles, enum style, row));
			g_string_append(screen->line, cell->str);
		}
		start += widths[i] ? widths[i] + GUTTER : 0;
	}
	screen_end(screen);
}

void text_table_write(struct text_table *table, struct screen *screen)
{
	g_autofree u32 *widths = g_new0(u32, table->column_count);

	measure(table, screen->options->columns, widths);
	for (u32 row = 0; row < table->styles->len; row++)
		write_row(table, row, widths, screen);
	g_ptr_array_unref(table->cells);
	g_array_unref(table->styles);
}
