/* Appends sentences and source locations to a finding's text. */
#include "diagnose/phrases.h"

static void append_place(GString *out, const char *file, u32 line)
{
	const char *slash = strrchr(file, '/');

	g_string_append_printf(out, "%s:%u", slash ? slash + 1 : file, line);
}

void append_line(GString *out, const struct stack *stack)
{
	const struct frame *lead = stack ? stack->lead : NULL;

	if (lead && lead->file && lead->line)
		append_place(out, lead->file, lead->line);
	else if (lead && (lead->function || lead->module))
		g_string_append_printf(out, "%.80s", lead->function ?: lead->module);
	else
		g_string_append(out, "an unknown place");
}

void append_statement(GString *out, const struct statement *statement)
{
	append_place(out, statement->file, statement->line);
}

void add_sentence(GString *out, const char *format, ...)
{
	va_list args;

	if (out->len)
		g_string_append_c(out, ' ');
	va_start(args, format);
	g_string_append_vprintf(out, format, args);
	va_end(args);
}

void add_line_sentence(GString *out, const char *opening, const struct stack *stack)
{
	add_sentence(out, "%s ", opening);
	append_line(out, stack);
	g_string_append_c(out, '.');
}
