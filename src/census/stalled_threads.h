/* Finds where each thread of a process is, and whether any of them makes progress. */
#pragma once

#include "census/target_process.h"

/*
 * Returns whether no thread ran for `seconds`. Adds the threads to `out` in that case, and also if
 * the Python threads stayed at the same lines in several samples.
 */
bool census_watch_threads(struct census_subject *subject, double seconds, struct snapshot *out);
