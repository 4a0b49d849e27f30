/* Formats log messages, and writes them to stderr directly or through an async writer. */
#include "base/log.h"

#include "base/async_writer.h"
#include "base/text.h"

#define ERASE_LINE "\r\033[K"
#define PROGRESS_COLUMNS 70

struct deferred_log {
	struct async_writer *async_writer;
	u64 dropped_lines; /* since the last warning about dropped lines */
};

/*
 * Set once at start-up. They are globals because libbpf's print callback has no context argument.
 */
static bool verbose_log;
static struct deferred_log *deferred_log;

static int write_to_stderr(void *context, const GString *text)
{
	struct deferred_log *log = context;

	/* Ignore a failure: there is nowhere to report it, and the next write may succeed. */
	write_whole(STDERR_FILENO, text);
	if (!log || async_writer_is_full(log->async_writer))
		return 0;
	u64 dropped = __atomic_exchange_n(&log->dropped_lines, 0, __ATOMIC_RELAXED);
	g_autoptr(GString) warning = dropped ? g_string_new(NULL) : NULL;

	if (warning) {
		g_string_printf(warning,
				"memleak-gpu: warning: %" PRIu64
				" lines were left out, since stderr was not read fast enough\n",
				dropped);
		write_whole(STDERR_FILENO, warning);
	}
	return 0;
}

/* Takes ownership of `text`. */
static void emit(GString *text, void (*send)(struct async_writer *, GString *))
{
	if (deferred_log && !async_writer_is_full(deferred_log->async_writer)) {
		send(deferred_log->async_writer, text);
		return;
	}
	if (deferred_log)
		__atomic_add_fetch(&deferred_log->dropped_lines, 1, __ATOMIC_RELAXED);
	else
		write_to_stderr(NULL, text);
	g_string_free(text, TRUE);
}

static G_GNUC_PRINTF(2, 0) void write_line(const char *level, const char *format, va_list args)
{
	g_autofree char *message = g_strdup_vprintf(format, args);
	GString *line = g_string_new(isatty(STDERR_FILENO) ? ERASE_LINE : "");

	g_string_append_printf(line, "memleak-gpu: %s", level);
	text_append_printable(line, message);
	g_string_append_c(line, '\n');
	emit(line, async_writer_send_in_order);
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
	emit(g_string_append(g_string_new(ERASE_LINE), fitted), async_writer_send_in_order);
}

void log_progress_end(void)
{
	if (isatty(STDERR_FILENO))
		emit(g_string_new(ERASE_LINE), async_writer_send_in_order);
}

void log_raw_list(const char *format, va_list args)
{
	GString *text = g_string_new(NULL);

	g_string_append_vprintf(text, format, args);
	emit(text, async_writer_send);
}

void log_raw(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_raw_list(format, args);
	va_end(args);
}

void log_defer(void)
{
	deferred_log = g_new0(struct deferred_log, 1);
	deferred_log->async_writer = async_writer_open(write_to_stderr, deferred_log);
}

size_t log_backlog_bytes(void)
{
	return deferred_log ? async_writer_backlog_bytes(deferred_log->async_writer) : 0;
}

void log_set_verbose(bool verbose)
{
	verbose_log = verbose;
}

bool log_is_verbose(void)
{
	return verbose_log;
}
