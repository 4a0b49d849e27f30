/* A log of findings alone: each when it appears, when it has changed much, and when it ends. */
#pragma once

#include "model/view.h"

struct brief;

struct brief *brief_open(void);
/* Before the catalog closes. Accepts NULL. */
void brief_close(struct brief *brief);
/* Appends what is new in this report, which is often nothing. */
void brief_write(struct brief *brief, GString *out, const struct snapshot *snapshot,
		 const struct view_options *options);
/* After the last report: says so if there was no finding in it. */
void brief_conclude(struct brief *brief, GString *out, const struct snapshot *last,
		    const struct view_options *options);
