/* What a launcher such as torchrun, srun or mpirun has told a process about its place in a job. */
#pragma once

#include "model/snapshot.h"

#define LAUNCH_TEXT_BYTES 96

struct launch {
	s32 rank, local_rank, world_size; /* each may be UNKNOWN */
	u32 convention;                /* which launcher's variables gave the ranks and the size */
	char job[LAUNCH_TEXT_BYTES];   /* the job's name; or empty */
	bool is_job_local;             /* `job` is unique only on its host or in its container */
	char title[LAUNCH_TEXT_BYTES]; /* the title that it has set in argv[0]; or empty */
	bool needs_launcher;           /* the process is not meant to outlive its launcher */
	u64 environ_address;
};

/*
 * Fills in `launch`, which starts zeroed and may be passed again. With `from_memory`, variables
 * that the process has set since it started are read too.
 */
void launch_read(pid_t pid, bool from_memory, struct launch *launch);
/*
 * Returns the nearest ancestor of `pid` that can be its launcher. If `known_pid` is not 0, only
 * that process is accepted. Returns 0 if there is none, and UNKNOWN if the ancestors cannot all be
 * seen.
 */
pid_t launch_find_launcher(pid_t pid, pid_t known_pid);
