/* A table of text whose columns are as wide as their cells, and which fits the terminal. */
#pragma once

#include "output/text_line_writer.h"

struct text_column {
	const char *title;
	bool is_numeric;  /* it is aligned to the right */
	bool may_shrink;  /* if the table is too wide, the widest of these shrinks first */
	bool may_go;      /* if it is still too wide, these are left out */
	bool takes_style; /* its cells use their row's style */
};

struct text_table {
	const struct text_column *columns;
	u32 column_count;
	GPtrArray *cells; /* GString, row by row */
	GArray *styles;   /* enum style, of each row */
};

struct text_table text_table_of(const struct text_column *columns, u32 column_count);
/*
 * Returns the new row's empty cells, to be filled with printable text. The array is valid only
 * until the next row is added.
 */
GString **text_table_add_row(struct text_table *table, enum style style);
/* Writes the table and frees it. A column with no text takes no room. */
void text_table_write(struct text_table *table, struct screen *screen);
