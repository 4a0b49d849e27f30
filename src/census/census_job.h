/* One census of one process, taken on another thread. */
#pragma once

#include "census/growth.h"

struct census_job {
	/* Set before it starts. The thread has these to itself until `is_done`. */
	pid_t pid;
	bool with_gpus, is_for_growth;
	double began_s;
	struct variable_history *history; /* NULL if holders are not wanted */
	const GPtrArray *own_names;       /* from --own; or NULL */
	GArray *blocks;                   /* struct probed_block: those to find the owners of */
	struct snapshot *result;          /* NULL if it failed */

	GMutex lock;   /* of the next two, which the thread takes once it needs them */
	GArray *lines; /* struct growing_line */
	struct snapshot *to_measure; /* has the holders */

	int is_cancelled, is_done;
	double cpu_s;
	GThread *thread;
};

/* Takes `blocks` over. */
struct census_job *census_job_start(const struct snapshot *snapshot, pid_t pid, GArray *blocks,
				    struct variable_history *history, const GPtrArray *own_names);
/* A census takes seconds, in which holders and growing lines are found. This hands it the latest.
 */
void census_job_update(struct census_job *census_job, const struct snapshot *snapshot);
/* Cancels it if it still runs, and frees it. */
void census_job_close(struct census_job *census_job);
