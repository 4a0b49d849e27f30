/* What report and diff share: finding a time in a recording, and the filters of the live tool. */
#pragma once

#include "cli/options.h"
#include "cli/rejudge.h"

/* Whether every process of a report has exited. */
bool replay_has_ended(const struct snapshot *report);
/* The index of the stamp that is nearest to `moment`. Logs why if they do not cover it. */
int replay_find(const GArray *stamps, const char *path, const struct moment *moment, u32 *index);
/*
 * A report with just the processes and sizes that `options` ask for; NULL after a warning.
 * `rejudge` may be NULL.
 */
struct snapshot *replay_read(struct recording *recording, const struct rejudge *rejudge, u32 index,
			     const struct options *options);
/* Warns of each option that this recording cannot honour in full. */
void replay_explain(const struct recording *recording, const struct snapshot *snapshot,
		    const struct options *options);
