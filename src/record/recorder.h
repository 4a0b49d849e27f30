/* Turns reports, and the diagnosis's input snapshots (samples), into the bytes of a recording. */
#pragma once

#include "model/snapshot.h"

struct recorder;

struct recorder *recorder_open(void);
void recorder_close(struct recorder *recorder);
/*
 * Appends the bytes of one more report to `out`. Every snapshot must use the same catalog. Returns
 * -E2BIG for a report that is too large for the decoder; the recorder cannot be used after that.
 */
int recorder_add(struct recorder *recorder, const struct snapshot *snapshot, GString *out);
/*
 * Like recorder_add(), for a snapshot before its diagnosis (a sample). Most samples are buffered
 * until the next report.
 */
int recorder_add_sample(struct recorder *recorder, const struct snapshot *sample, GString *out);
