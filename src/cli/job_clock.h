/* Puts the recordings of several machines on one clock. */
#pragma once

#include "record/recording.h"

struct job_part {
	const char *path;
	struct recording *recording;
	s64 start_ms, end_ms; /* of its watch, on the job's clock */
	s64 clock_error_ms;   /* by how much its own clock was ahead; 0 if it agrees */
	s64 early_ms;         /* by how much it ends before the others; 0 if it does not */
};

/*
 * Fills in the times of an array of struct job_part, which must not be empty. Returns a new array
 * of struct stamp that covers them all.
 */
GArray *job_clock_align(GArray *parts);
/* The last report of a part that is no later than that; UNKNOWN if it had not begun by then. */
s64 job_clock_index(const struct job_part *part, s64 unix_time_ms);
