/* Classifies each tensor as a parameter, a gradient and so on (its role), by what refers to it. */
#pragma once

#include "census/owner_sums.h"

/*
 * Adds the tensor bytes of each role, for the host and for each GPU, to `out`. Also sets the role
 * of each owner's GPU tensors.
 */
void census_find_roles(struct survey *survey, struct snapshot *out);
