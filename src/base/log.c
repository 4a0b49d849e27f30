#include "base/log.h"

#include <stdio.h>

#include "base/text.h"

#define ERASE_LINE "\r\033[K"
#define PROGRESS_COLUMNS 70

/* Set once at start-up. libbpf's print callback has no context argument to carry it. */
static bool verbose_log;

static G_GNUC_PRINTF(2, 0) void write_line(const char *level, const char *format, va_list args)
{
	g_autofree char *message = g_strdup_vprintf(format, args);
	g_autoptr(GString) line = g_string_new(isatty(STDERR_FILENO) ? ERASE_LINE : "");

	g_string_append_printf(line, "memleak-gpu: %s", level);
	text_append_printable(line, message);
	g_string_append_c(line, '\n');
	fputs(line->str, stderr);
}

#define WRITE_LINE(level, format)                                                                  \
	do {                                                                                       \
		va_list args;                                                                      \
		va_start(args, format);                                                            \
		write_line(level, format, args);                                                   \
		va_end(args);                                                                      \
	} while (0)

int log_error(int error, const char *format, ...)
{
	WRITE_LINE("error: ", format);
	return error;
}

void log_warning(const char *format, ...)
{
	WRITE_LINE("warning: ", format);
}

void log_info(const char *format, ...)
{
	WRITE_LINE("", format);
}

void log_debug(const char *format, ...)
{
	if (verbose_log)
		WRITE_LINE("debug: ", format);
}

void log_progress(const char *format, ...)
{
	va_list args;

	if (!isatty(STDERR_FILENO))
		return;
	va_start(args, format);
	g_autofree char *message = g_strdup_vprintf(format, args);
	va_end(args);

	g_autoptr(GString) line = g_string_new(NULL);
	text_append_printable(line, message);
	g_autofree char *fitted =
		g_utf8_substring(line->str, 0, MIN(g_utf8_strlen(line->str, -1), PROGRESS_COLUMNS));
	fprintf(stderr, ERASE_LINE "%s", fitted);
}

void log_progress_end(void)
{
	if (isatty(STDERR_FILENO))
		fputs(ERASE_LINE, stderr);
}

void log_set_verbose(bool verbose)
{
	verbose_log = verbose;
}

bool log_is_verbose(void)
{
	return verbose_log;
}
