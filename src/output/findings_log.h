/* The --brief log: prints each finding when it appears, changes significantly, or ends. */
#pragma once

#include "model/filter_and_sort.h"

struct brief;

struct brief *brief_open(void);
/* Call it before the catalog is closed. Accepts NULL. */
void brief_close(struct brief *brief);
/* Appends what is new in this report, which is often nothing. */
void brief_write(struct brief *brief, GString *out, const struct snapshot *snapshot,
		 const struct view_options *options);
/* Call it after the last report. Prints a closing line if that report had no findings. */
void brief_conclude(struct brief *brief, GString *out, const struct snapshot *last,
		    const struct view_options *options);
