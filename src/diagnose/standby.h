/*
 * Decides when a process needs probes under --standby. Probes are needed only to find a line, so a
 * process needs them from when its counters grow until that growth has stopped or is explained.
 * Without probes its earlier causes are *recalled*: they are reported for as long as the counter
 * keeps rising, with sizes and rates taken from the counter.
 */
#pragma once

#include "diagnose/causes.h"

/*
 * For processes on standby, replaces the causes seen without probes by those that were found while
 * they had probes.
 */
void standby_recall(const struct groups *groups, GArray *causes);
/*
 * Adds the holders of the causes that were remembered from before standby, and sets each process's
 * `needs_probes`. Call it after the findings have been added.
 */
void standby_conclude(const struct groups *groups, const GArray *causes, struct snapshot *sample);
