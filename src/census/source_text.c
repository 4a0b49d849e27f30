/* Reads the source text of a file or notebook cell, and splits it into lines. */
#include "census/source_text.h"

#include "runtime/cpython/notebook_cells.h"
#include "symbol/source.h"

#define MAX_FILE_BYTES (2 * MIB)

struct source_text source_text_read(const struct census_subject *subject, const char *file)
{
	bool is_cell = ipython_is_cell(file);
	g_autofree char *text = is_cell ? ipython_cell_text(subject->python, file)
					: root_read_text(subject->root, file, MAX_FILE_BYTES);
	char *name = is_cell ? ipython_cell_name(subject->python, file) : NULL;

	return (struct source_text){name ?: g_strdup(file), g_strsplit(text ?: "", "\n", -1)};
}

void source_text_clear(struct source_text *text)
{
	g_free(text->name);
	g_strfreev(text->lines);
}

char *source_text_line(const struct source_text *text, u32 line)
{
	return line && line <= g_strv_length(text->lines) ? source_line_of(text->lines[line - 1], 1)
							  : NULL;
}
