/* Finds how many items a container can have. */
#pragma once

#include "census/owner_sums.h"

/* A container's own bound, or the `maxsize` of the queue whose items it has; else UNKNOWN. */
s64 census_max_length(const struct survey *survey, u32 node);
