/*
 * The folded format for flame graph tools, with one line per stack. Those tools add up all lines,
 * and layers overlap, so a file contains only one layer.
 */
#include "output/export.h"
#include "output/output.h"

/* Frees `name`. The format splits frames at semicolons and has no escapes, so we add our own. */
static void append_frame(GString *out, char *name)
{
	g_string_append_c(out, ';');
	for (const char *at = name; *at; at++) {
		if (*at == ';')
			g_string_append(out, "\\x3b");
		else
			g_string_append_c(out, *at);
	}
	g_free(name);
}

/*
 * Flame graph tools read "name 12 34" as two counts to compare. So if a name ends in a number, the
 * space before that number becomes an underscore.
 */
static void guard_trailing_number(GString *out)
{
	size_t start = out->len;

	while (g_ascii_isdigit(out->str[start - 1]) || out->str[start - 1] == '.')
		start--;
	if (out->str[start - 1] == ' ')
		out->str[start - 1] = '_';
}

static void append_row(GString *out, const struct snapshot *snapshot, const struct row *row)
{
	const struct process *process = snapshot_process(snapshot, row->pid);
	g_autofree char *comm = export_printable(process ? process_name(process) : "process");

	g_string_append(out, layer_names[row->layer]);
	append_frame(out, g_strdup_printf("%s (pid %d)", comm, row->pid));
	if (!row->stack->depth)
		append_frame(out, g_strdup(NO_STACK_NAME));
	else if (row->stack->truncated)
		append_frame(out, g_strdup(TRUNCATED_NAME));
	for (u32 i = row->stack->depth; i--;)
		append_frame(out, export_site(row->stack->frames[i]));
	guard_trailing_number(out);
	g_string_append_printf(out, " %" PRId64 "\n", row->bytes);
}

void output_folded(GString *out, const GPtrArray *series, const struct view_options *options)
{
	const struct snapshot *snapshot = series_latest(series);
	struct view_options one_layer = *options;

	one_layer.layers &= LAYER_BIT(export_main_layer(snapshot, options));

	g_autoptr(GArray) rows = export_rows(snapshot, &one_layer);

	array_for_each(const struct row, row, rows)
		append_row(out, snapshot, row);
}
