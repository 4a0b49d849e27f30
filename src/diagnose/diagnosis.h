/*
 * Turns a series of snapshots (samples) into findings. Nothing in this folder does I/O or reads a
 * clock.
 */
#pragma once

#include "model/snapshot.h"

struct diagnosis;

struct diagnosis *diagnosis_open(void);
void diagnosis_close(struct diagnosis *diagnosis);

/*
 * Adds a sample to the history, which stays bounded, and fills in the sample's growth rates,
 * `seconds_to_limit`, `still_watching` and findings. Call it about twice a second, with jitter.
 * The same samples give the same findings, live or from a recording: the order of rows does not
 * matter, and fractions are first rounded as a recording rounds them.
 */
void diagnosis_step(struct diagnosis *diagnosis, struct snapshot *sample);
/*
 * Removes the holders that have no finding. Holders are searched for before there is a verdict, but
 * a report should not list those.
 */
void diagnosis_drop_unjudged_holders(struct snapshot *judged);
