/*
 * --alert: logs a warning each time that the memory of a group of allocations, such as those of one
 * source line, rises past a threshold.
 */
#pragma once

#include "model/filter_and_sort.h"

struct alerts;

struct alerts *alerts_open(s64 threshold_bytes, const struct view_options *view);
void alerts_close(struct alerts *alerts);
/*
 * Logs a warning for each group that has crossed the threshold since the last call. Returns their
 * number.
 */
u32 alerts_check(struct alerts *alerts, const struct snapshot *snapshot);
