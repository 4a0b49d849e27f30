/* The totals of each process, which its groups are checked against. */
#pragma once

#include "diagnose/groups.h"

/* Call once the groups hold the sample. */
void totals_observe(struct groups *groups, const struct snapshot *sample);
