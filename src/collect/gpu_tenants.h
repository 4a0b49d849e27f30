/* Lists the processes ("tenants") on each GPU that a watched process uses, other jobs included. */
#pragma once

#include "target/gpu_readings.h"

struct gpu_tenants;

struct gpu_tenants *gpu_tenants_open(void);
void gpu_tenants_close(struct gpu_tenants *tenants);
/*
 * The snapshot's processes must already be named. `own_pids` maps NVML's pid for a watched process
 * to its pid in our namespace, and may be NULL.
 */
void gpu_tenants_describe(struct gpu_tenants *tenants, const struct gpu_survey *survey,
			  GHashTable *own_pids, struct snapshot *snapshot);
