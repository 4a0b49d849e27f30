/* Decides whether each finding of growth is a leak, and whether it is shown yet. */
#pragma once

#include "diagnose/causes.h"

/*
 * Excuses what may stop, and holds back the verdicts whose evidence is on its way. `causes` are
 * ranked, and stay so.
 */
void causes_explain(const struct groups *groups, const struct snapshot *sample, GArray *causes);
