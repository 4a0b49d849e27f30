/* Describes the peak of some whole steps of a log, or the instant of a failure. */
#pragma once

#include "tracker/steps/log.h"

/* A new snapshot with one peak, which holds its stacks. Its pid and device are not set. */
struct snapshot *step_peak_of(const struct step_log *log, struct step_span span);
/* Like step_peak_of(), for the log's end, where `total_bytes` were live. */
struct snapshot *step_peak_of_failure(const struct step_log *log, s64 total_bytes);
