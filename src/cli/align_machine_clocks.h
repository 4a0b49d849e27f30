/* Puts the recordings of several machines on one clock. */
#pragma once

#include "record/recording.h"

struct job_part {
	const char *path;
	struct recording *recording;
	s64 start_ms, end_ms; /* the span of the recording, on the job's clock */
	s64 clock_error_ms;   /* how far its machine's clock was ahead; 0 if it agrees */
	s64 early_ms;         /* how much earlier it ends than the others, or 0 */
};

/*
 * Fills in the times of `parts`, a non-empty array of struct job_part. Returns a new array of
 * struct stamp: points in time that span all the recordings.
 */
GArray *job_clock_align(GArray *parts);
/*
 * Returns the index of the recording's last report at or before `unix_time_ms`, or UNKNOWN if it
 * had none by then.
 */
s64 job_clock_index(const struct job_part *part, s64 unix_time_ms);
