/* Keeps the history of each process's totals, against which its groups are checked. */
#pragma once

#include "diagnose/allocation_groups.h"

/* Call once the groups hold the sample. */
void totals_observe(struct groups *groups, const struct snapshot *sample);
