/* Keeps a list of incidents, each of which records what held the memory when it ran out. */
#pragma once

#include "tracker/process.h"

GArray *incidents_new(void);
void incidents_add_kill(GArray *incidents, const struct tracked_process *process, s64 own_bytes,
			double elapsed_s);
void incidents_add_gpu_oom(GArray *incidents, struct tracked_process *process,
			   const struct gpu_oom_fact *failure, double elapsed_s);
/* Adds the incidents to a snapshot, the latest first. */
void incidents_describe(const GArray *incidents, struct snapshot *snapshot);
