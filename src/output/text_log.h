/* The short text report as a log, for a pipe. A report with nothing new takes one line. */
#pragma once

#include "model/filter_and_sort.h"

struct text_log;

struct text_log *text_log_open(void);
/* Accepts NULL. */
void text_log_close(struct text_log *log);
/* Appends what the latest report of a series adds to those before it. */
void text_log_write(struct text_log *log, GString *out, const GPtrArray *series,
		    const struct view_options *options, bool is_last);
