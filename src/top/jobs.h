/* The list that `top` shows: a *job* is one process, or one cgroup with its processes below it. */
#pragma once

#include "model/filter_and_sort.h"

struct job {
	const struct process *process; /* NULL for a cgroup */
	const struct cgroup *cgroup;   /* the cgroup itself, or the process's cgroup; or NULL */
	char *name;
	GString *gpus; /* its memory on each GPU, as in "0: 1.20 GiB  1: 300 MiB" */
	s64 host_bytes, gpu_bytes;
	double host_bytes_per_s, gpu_bytes_per_s;
	double seconds_to_limit;       /* or UNKNOWN */
	bool is_rising;                /* it grows, or has begun to and has no verdict yet */
	const struct finding *finding; /* the most severe finding; or NULL */
};

enum job_order {
	ORDER_VERDICT,
	ORDER_HOST,
	ORDER_GPU,
	ORDER_GROWTH,
	ORDER_NAME,
	ORDER_COUNT,
};

extern const char *const job_order_names[ORDER_COUNT];

/* A new array of struct job, which points into the snapshot. `filter` may be empty. */
GArray *jobs_list(const struct snapshot *snapshot, enum job_order order, const char *filter);
/* Appends a heading, and a line for each job. Verdicts are shown only if `is_watched`. */
void jobs_write(GString *out, const struct snapshot *snapshot, const GArray *jobs,
		const struct view_options *options, bool is_watched);
/*
 * Returns the part of a snapshot that is about `pid`, or about `cgroup` if `pid` is 0. The result
 * must not outlive `whole`.
 */
struct snapshot *jobs_narrow(const struct snapshot *whole, pid_t pid, const char *cgroup);
