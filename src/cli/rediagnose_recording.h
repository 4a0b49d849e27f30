/* report --rejudge: runs this version's diagnosis on the samples stored in a recording. */
#pragma once

#include "record/recording.h"

struct rejudge;

/* After this call, the reports must be read from oldest to newest. Logs why it fails. */
int rejudge_open(struct recording *recording, const char *path, struct rejudge **out);
void rejudge_close(struct rejudge *rejudge);
/*
 * Replaces the recorded findings in `report`, which was just read, with those of the new diagnosis.
 */
void rejudge_apply(const struct rejudge *rejudge, struct snapshot *report);
