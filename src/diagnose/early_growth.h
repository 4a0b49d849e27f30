/* Growth that is too new for a verdict. Evidence takes seconds to gather, so that starts here. */
#pragma once

#include "diagnose/causes.h"

/* Whether a process's host memory has been rising for a few seconds, fast enough to matter. */
bool subject_has_begun_to_rise(const struct subject *subject);
/* Adds a suspicion for each Python process that has begun to rise, and has none of `causes`. */
void early_growths_add(const struct groups *groups, const GArray *causes, struct snapshot *sample);
