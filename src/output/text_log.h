/* The short text report as a log, for a pipe. A report with nothing new takes one line. */
#pragma once

#include "model/filter_and_sort.h"

struct text_log;

struct text_log *text_log_open(void);
/* Accepts NULL. */
void text_log_close(struct text_log *log);
/*
 * Appends what is new in the latest report of `series`, compared with the reports printed before.
 */
void text_log_write(struct text_log *log, GString *out, const GPtrArray *series,
		    const struct view_options *options, bool is_last);
