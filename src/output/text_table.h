/* A table of text whose columns are as wide as their cells, and which fits the terminal. */
#pragma once

#include "output/screen.h"

struct text_column {
	const char *title;
	bool is_numeric;  /* it is aligned to the right */
	bool may_shrink;  /* where the table is too wide, the widest of these gives way first */
	bool may_go;      /* and then these are left out */
	bool takes_style; /* of its row */
};

struct text_table {
	const struct text_column *columns;
	u32 column_count;
	GPtrArray *cells; /* GString, row by row */
	GArray *styles;   /* enum style, of each row */
};

struct text_table text_table_of(const struct text_column *columns, u32 column_count);
/* Returns the new row's empty cells, for printable text. They move when a row is added. */
GString **text_table_add_row(struct text_table *table, enum style style);
/* Writes the table and frees it. A column with no text takes no room. */
void text_table_write(struct text_table *table, struct screen *screen);
