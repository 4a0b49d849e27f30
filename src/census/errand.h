/* One census of one process, taken on another thread. */
#pragma once

#include "census/growth.h"

struct errand {
	/* Set before it starts. The thread has these to itself until `is_done`. */
	pid_t pid;
	bool with_gpus;
	double began_s;
	struct variable_history *history; /* NULL if holders are not wanted */
	const GPtrArray *own_names;       /* from --own; or NULL */
	GArray *lines;                    /* struct growing_line */
	struct snapshot *result; /* starts with the holders to measure; NULL if it failed */

	int is_cancelled, is_done;
	double cpu_s;
	GThread *thread;
};

/* Takes the holders and the growing lines of `pid` from the snapshot. */
struct errand *errand_start(const struct snapshot *snapshot, pid_t pid,
			    struct variable_history *history, const GPtrArray *own_names);
/* Cancels it if it still runs, and frees it. */
void errand_close(struct errand *errand);
