/*
 * Standby. Probes are needed only to find a line, so a process needs them from when its counters
 * grow until that growth has stopped or is explained. Without them its causes are *recalled*: they
 * stand for as long as the counter goes on rising, with their sizes and rates taken from it.
 */
#pragma once

#include "diagnose/causes.h"

/* Puts recalled causes in the place of what is seen without probes. */
void standby_recall(const struct groups *groups, GArray *causes);
/* Once the findings are in: lists recalled holders, and sets each process's `needs_probes`. */
void standby_conclude(const struct groups *groups, const GArray *causes, struct snapshot *sample);
