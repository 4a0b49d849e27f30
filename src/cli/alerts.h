/* --alert: logs a warning each time that a group's memory rises past a threshold. */
#pragma once

#include "model/filter_and_sort.h"

struct alerts;

struct alerts *alerts_open(s64 threshold_bytes, const struct view_options *view);
void alerts_close(struct alerts *alerts);
/* Logs a warning for each group that has crossed since the last call. Returns how many did. */
u32 alerts_check(struct alerts *alerts, const struct snapshot *snapshot);
