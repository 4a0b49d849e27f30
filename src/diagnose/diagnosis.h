/* From a history of snapshots to findings. */
#pragma once

#include "model/snapshot.h"

struct diagnosis;

struct diagnosis *diagnosis_open(void);
void diagnosis_close(struct diagnosis *diagnosis);

/* Adds a sample to the history, which stays bounded. Call it about twice a second, with jitter. */
void diagnosis_observe(struct diagnosis *diagnosis, const struct snapshot *sample);

/*
 * Fills in the growth rates, `seconds_to_limit`, `still_watching` and the findings of a snapshot
 * that was just observed. Findings that it already has (oom_kill, gpu_oom) are ranked with the
 * rest.
 */
void diagnosis_conclude(struct diagnosis *diagnosis, struct snapshot *snapshot);
