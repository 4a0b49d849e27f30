/* Turns reports into the bytes of a recording. */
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
