/* Finds processes that hold GPU memory without using it: the stray_context and orphan findings. */
#pragma once

#include "model/snapshot.h"

struct idle_tenants {
	GHashTable *by_key; /* by process and device: since when each has been idle */
	u64 sample;
};

void idle_tenants_init(struct idle_tenants *idle);
void idle_tenants_clear(struct idle_tenants *idle);
/* Adds the stray_context and orphan findings. Call it once for each snapshot of the diagnosis. */
void idle_tenants_add_findings(struct idle_tenants *idle, struct snapshot *sample);
