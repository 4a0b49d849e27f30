/* Several recordings of one job, such as one from each machine, read as one. */
#pragma once

#include "cli/options.h"

/*
 * The files that some arguments stand for, as a new array. A folder stands for the .rec files in
 * it, and a pattern for those that match. Any other argument is kept as it is.
 */
GPtrArray *job_replay_expand(const char *const *arguments, u32 count);

/*
 * Gives a series of merged reports. The last is of that moment and is whole. With `has_history`,
 * outlines of earlier ones come before it. A file that cannot be read gets a note, and the others
 * still open.
 */
int job_replay_read(const GPtrArray *paths, const struct moment *moment, bool has_history,
		    struct catalog *catalog, const struct options *options, GPtrArray **out);
