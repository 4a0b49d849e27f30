/*
 * Describes the peak of the complete steps in a log of tensors, or the instant of a failed
 * allocation.
 */
#pragma once

#include "tracker/steps/log.h"

/*
 * Returns a new snapshot with the peak of `span`. The snapshot holds references to its stacks. The
 * peak's pid and device are not set.
 */
struct snapshot *step_peak_of(const struct step_log *log, struct step_span span);
/* Like step_peak_of(), for the log's end, where `total_bytes` were live. */
struct snapshot *step_peak_of_failure(const struct step_log *log, s64 total_bytes);
