/* From growth that has been measured to why it happens, by the evidence of holders and censuses. */
#pragma once

#include "diagnose/causes.h"

/*
 * Gives each growing cause its holder and its `why`, joins those that are one bug, excuses what may
 * stop, and holds back the verdicts whose evidence is on its way. `causes` are ranked, and stay so.
 */
void causes_explain(const struct groups *groups, const struct snapshot *sample, GArray *causes);
