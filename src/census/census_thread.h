/* One census of one process, taken on another thread. */
#pragma once

#include "census/growth.h"

struct census_job {
	/* These are set before the thread starts. Only the thread may use them until `is_done`. */
	pid_t pid;
	bool with_gpus, is_for_growth;
	double began_s;
	s64 max_doubtful_bytes;           /* see struct census_limits */
	s64 doubtful_bytes;               /* set by the thread; 0 unless the census was brief */
	struct variable_history *history; /* NULL if growing variables are not being sought */
	const GPtrArray *own_names;       /* from --own; or NULL */
	GArray *blocks;                   /* struct probed_block: the blocks to find owners for */
	struct snapshot *result;          /* NULL if it failed */

	GMutex lock;   /* guards the next two fields, which the thread reads when it needs them */
	GArray *lines; /* struct growing_line: source lines whose allocations grow */
	struct snapshot *to_measure; /* lists the growing containers to measure */

	int is_cancelled, is_done;
	double cpu_s;
	GThread *thread;
};

/* Takes ownership of `blocks`. */
struct census_job *census_job_start(const struct snapshot *snapshot, pid_t pid, GArray *blocks,
				    struct variable_history *history, const GPtrArray *own_names,
				    s64 max_doubtful_bytes);
/*
 * Passes the latest growing containers and source lines to a running census. A census takes
 * seconds, and more of them may be found meanwhile.
 */
void census_job_update(struct census_job *census_job, const struct snapshot *snapshot);
/* Cancels the job if it is still running, and frees it. */
void census_job_close(struct census_job *census_job);
