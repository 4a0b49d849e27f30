/* Reading a recording for `report` and `diff`: finds a time, and applies the filter options. */
#pragma once

#include "cli/options.h"
#include "cli/rediagnose_recording.h"

/* Whether every process of a report has exited. */
bool replay_has_ended(const struct snapshot *report);
/*
 * Finds the index of the timestamp nearest to `moment`. Fails, and logs why, if `moment` is outside
 * the recording.
 */
int replay_find(const GArray *stamps, const char *path, const struct moment *moment, u32 *index);
/*
 * Reads a report, keeping only the processes and sizes that `options` ask for. Logs a warning and
 * returns NULL if it cannot be read. `rejudge` may be NULL.
 */
struct snapshot *replay_read(struct recording *recording, const struct rejudge *rejudge, u32 index,
			     const struct options *options);
/* Warns of each option that this recording cannot honour in full. */
void replay_explain(const struct recording *recording, const struct snapshot *snapshot,
		    const struct options *options);
