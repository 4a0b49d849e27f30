/* Finds what deleting each of the largest variables would free, and what else keeps the rest. */
#pragma once

#include "census/owner_sums.h"

/* `ranked` has the indices of the owners' sums (tallies), the largest first. */
void census_describe_sharing(struct survey *survey, const GArray *ranked);
