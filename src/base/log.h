/*
 * Logs messages for the user, one line each, on stderr. Arguments may be untrusted text from a
 * watched process; unprintable characters are escaped.
 */
#pragma once

#include "base/base.h"

/* Says what failed and what the user can do about it. Returns `error`, a negative errno. */
int log_error(int error, const char *format, ...) G_GNUC_PRINTF(2, 3);
void log_warning(const char *format, ...) G_GNUC_PRINTF(1, 2);
void log_info(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Shown under --verbose only. */
void log_debug(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* A line that the next message replaces; shown on a terminal only. */
void log_progress(const char *format, ...) G_GNUC_PRINTF(1, 2);
void log_progress_end(void);
/* Writes text with no prefix and no escaping. It must contain nothing from a watched process. */
void log_raw(const char *format, ...) G_GNUC_PRINTF(1, 2);
void log_raw_list(const char *format, va_list args) G_GNUC_PRINTF(1, 0);

/*
 * Makes logging asynchronous, so that a blocked stderr does not block callers. Lines are queued;
 * when the queue is full they are dropped and counted. Call once, before any other thread starts.
 */
void log_defer(void);
size_t log_backlog_bytes(void);

/* Call once, before any thread starts. */
void log_set_verbose(bool verbose);
bool log_is_verbose(void);
