/* Reads several recordings of one job, such as one from each machine, as if they were one. */
#pragma once

#include "cli/options.h"

/*
 * Expands file arguments into a new array of paths. A folder expands to the .rec files in it, and a
 * glob pattern to its matches. Any other argument is kept as it is.
 */
GPtrArray *job_replay_expand(const char *const *arguments, u32 count);

/*
 * Returns a series of merged reports in `out`. The last is the full report at `moment`. With
 * `has_history`, outlines (reduced copies) of earlier reports come before it. A file that cannot be
 * read is skipped with a note.
 */
int job_replay_read(const GPtrArray *paths, const struct moment *moment, bool has_history,
		    struct catalog *catalog, const struct options *options, GPtrArray **out);
