/* Where each thread is, and whether any of them moves. */
#pragma once

#include "census/target_process.h"

/*
 * Returns whether no thread ran for `seconds`. If so it adds the threads, as it does if Python's
 * were at the same lines at each of a few looks.
 */
bool census_watch_threads(struct census_subject *subject, double seconds, struct snapshot *out);
