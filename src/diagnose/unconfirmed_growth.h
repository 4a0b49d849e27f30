/*
 * Detects growth that is too recent for a verdict, so that gathering evidence, which takes seconds,
 * can start early.
 */
#pragma once

#include "diagnose/causes.h"

/* Whether a process's host memory has been rising for a few seconds, fast enough to matter. */
bool subject_has_begun_to_rise(const struct subject *subject);
/*
 * Adds an entry to the sample's `early_growths` for each Python process that has begun to grow and
 * is not covered by `causes`.
 */
void early_growths_add(const struct groups *groups, const GArray *causes, struct snapshot *sample);
