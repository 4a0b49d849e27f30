/* The gpu_oom finding: why an allocation failed, and what would make it fit. */
#pragma once

#include "diagnose/allocation_groups.h"

/*
 * Adds a finding for each failed GPU allocation. A leak stops at the failure that it causes, and
 * its finding then disappears. So `memory` is a snapshot that keeps, for each failure, the growth
 * that was seen on its GPU. Call this after the leak findings have been added.
 */
void gpu_failures_add_findings(struct snapshot **memory, const struct groups *groups,
			       struct snapshot *sample);
