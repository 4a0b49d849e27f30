/* Gives each tensor a role, by what refers to it. */
#pragma once

#include "census/owner_sums.h"

/* Adds the sums by role, for the host and each GPU, to `out`. Sets each owner's role on a GPU. */
void census_find_roles(struct survey *survey, struct snapshot *out);
