/* Who is on each GPU that a watched process uses, the processes of other jobs included. */
#pragma once

#include "target/gpu_survey.h"

struct gpu_tenants;

struct gpu_tenants *gpu_tenants_open(void);
void gpu_tenants_close(struct gpu_tenants *tenants);
/*
 * The snapshot's processes must have their names. `own_pids` leads from NVML's pid of a watched
 * process to ours, and may be NULL.
 */
void gpu_tenants_describe(struct gpu_tenants *tenants, const struct gpu_survey *survey,
			  GHashTable *own_pids, struct snapshot *snapshot);
