/* Keeps the history of each process's totals, which confirm the growth of its stacks and lines. */
#pragma once

#include "diagnose/allocation_groups.h"

/* Adds the snapshot's totals to their histories. Call it after groups_observe(). */
void totals_observe(struct groups *groups, const struct snapshot *sample);
