/* Messages for the user: one line each, on stderr. Arguments may come from a target. */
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
/* Text as it is, for a stream of lines that hold nothing from a target. */
void log_raw(const char *format, ...) G_GNUC_PRINTF(1, 2);
void log_raw_list(const char *format, va_list args) G_GNUC_PRINTF(1, 0);

/*
 * From now on a stderr that blocks holds up no caller. Lines wait in a backlog, or are left out and
 * counted once that is full. Call once, before any other thread starts.
 */
void log_defer(void);
size_t log_backlog_bytes(void);

/* Call once, before any thread starts. */
void log_set_verbose(bool verbose);
bool log_is_verbose(void);
