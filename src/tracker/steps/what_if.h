/* Replays some steps with one change to the job, and so finds what that change would save. */
#pragma once

#include "tracker/steps/log.h"

/*
 * Adds a remedy to `out` for each change that applies. `moment` is the allocation in `span` at
 * which usage peaks.
 */
void step_replay_remedies(const struct step_log *log, struct step_span span, u32 moment,
			  struct snapshot *out);
