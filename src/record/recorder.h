/* Turns reports and samples into the bytes of a recording. */
#pragma once

#include "model/snapshot.h"

struct recorder;

struct recorder *recorder_open(void);
void recorder_close(struct recorder *recorder);
/*
 * Appends what the file needs for one more report. Every snapshot must use the same catalog.
 * -E2BIG for a report that no reader would accept; the recorder is of no use after that.
 */
int recorder_add(struct recorder *recorder, const struct snapshot *snapshot, GString *out);
/* The same for a sample, before its diagnosis. Most append nothing until the next report. */
int recorder_add_sample(struct recorder *recorder, const struct snapshot *sample, GString *out);
