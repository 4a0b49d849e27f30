/* Decides whether each finding of growth is a leak, and whether it is shown yet. */
#pragma once

#include "diagnose/causes.h"

/*
 * Marks growth that is bounded, and holds back the verdicts whose evidence is still being gathered.
 * `causes` must be ranked, and their order is kept.
 */
void causes_explain(const struct groups *groups, const struct snapshot *sample, GArray *causes);
