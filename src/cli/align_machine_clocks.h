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
 * Fills in the times of an array of struct job_part, which must not be empty. Returns a new array
 * of struct stamp that covers them all.
 */
GArray *job_clock_align(GArray *parts);
/*
 * Returns the index of the part's last report at or before `unix_time_ms`, or UNKNOWN if it had
 * none by then.
 */
s64 job_clock_index(const struct job_part *part, s64 unix_time_ms);
