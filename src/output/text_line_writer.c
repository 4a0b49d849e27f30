/* Colours, wraps and cuts lines to the terminal's width. */
#include "output/text_line_writer.h"

#include "base/text.h"

#define RESET "\033[0m"

static const char *const style_codes[] = {
	[STYLE_PLAIN] = RESET,
	[STYLE_BOLD] = "\033[0;1m",
	[STYLE_DIM] = "\033[0;2m",
	[STYLE_ALARM] = "\033[0;1;31m",
	[STYLE_CAUTION] = "\033[0;1;33m",
	[STYLE_GOOD] = "\033[0;32m",
	[STYLE_PLACE] = "\033[0;36m",
};

struct screen screen_of(GString *out, const struct view_options *options)
{
	return (struct screen){.out = out, .line = g_string_new(NULL), .options = options};
}

void screen_clear(struct screen *screen)
{
	g_string_free(screen->line, TRUE);
}

void screen_style(struct screen *screen, enum style style)
{
	if (screen->options->colour)
		g_string_append(screen->line, style_codes[style]);
}

static G_GNUC_PRINTF(2, 0) void append(struct screen *screen, const char *format, va_list args)
{
	g_autofree char *text = g_strdup_vprintf(format, args);

	text_append_printable(screen->line, text);
}

void screen_printf(struct screen *screen, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	append(screen, format, args);
	va_end(args);
}

void screen_styled(struct screen *screen, enum style style, const char *format, ...)
{
	va_list args;

	screen_style(screen, style);
	va_start(args, format);
	append(screen, format, args);
	va_end(args);
	screen_style(screen, STYLE_PLAIN);
}

/* Skips one character or style escape, and adds its width in terminal cells to `width`. */
static const char *step(const char *text, u32 *width)
{
	if (*text == '\033')
		return strchr(text, 'm') + 1;

	gunichar character = g_utf8_get_char(text);

	*width += g_unichar_iszerowidth(character) ? 0 : g_unichar_iswide(character) ? 2 : 1;
	return g_utf8_next_char(text);
}

u32 screen_width(const char *text)
{
	u32 width = 0;

	while (*text)
		text = step(text, &width);
	return width;
}

/* Returns the end of the longest prefix of `text` that fits in `columns`. */
static const char *fitting_end(const char *text, u32 columns)
{
	for (u32 width = 0; *text;) {
		const char *next = step(text, &width);

		if (width > columns)
			break;
		text = next;
	}
	return text;
}

void screen_cut(GString *text, u32 columns)
{
	if (!*fitting_end(text->str, columns))
		return;
	g_string_truncate(text, fitting_end(text->str, MAX(columns, 1) - 1) - text->str);
	g_string_append(text, "…");
}

void screen_pad(struct screen *screen, u32 column)
{
	for (u32 width = screen_width(screen->line->str); width < column; width++)
		g_string_append_c(screen->line, ' ');
}

static void finish_line(struct screen *screen, const char *text)
{
	g_string_append(screen->out, text);
	if (strchr(screen->line->str, '\033'))
		g_string_append(screen->out, RESET);
	g_string_append_c(screen->out, '\n');
	g_string_truncate(screen->line, 0);
	screen->line_count++;
}

void screen_end(struct screen *screen)
{
	if (screen->options->columns)
		screen_cut(screen->line, screen->options->columns);
	finish_line(screen, screen->line->str);
}

/* Returns the last space that does not separate a number from its unit, or else `end`. */
static const char *break_before(const char *start, const char *end)
{
	for (const char *at = end; at > start + (end - start) / 3; at--)
		if (*at == ' ' && !g_ascii_isdigit(at[-1]))
			return at;
	return end;
}

void screen_wrap(struct screen *screen, u32 indent)
{
	u32 columns = screen->options->columns;
	const char *rest = screen->line->str;

	for (u32 room = columns; columns > indent + 2; room = columns - indent) {
		const char *end = fitting_end(rest, room);

		if (!*end)
			break;
		end = break_before(rest, end);
		g_string_append_len(screen->out, rest, end - rest);
		g_string_append_printf(screen->out, "\n%*s", (int)indent, "");
		screen->line_count++;
		rest = end + (*end == ' ');
	}
	finish_line(screen, rest);
}
