/* report --rejudge: runs this version's diagnosis on the samples stored in a recording. */
#pragma once

#include "record/recording.h"

struct rejudge;

/* After this call, the reports must be read from oldest to newest. Logs why it fails. */
int rejudge_open(struct recording *recording, const char *path, struct rejudge **out);
void rejudge_close(struct rejudge *rejudge);
/* Gives the report that has just been read the new verdict, in place of the recorded one. */
void rejudge_apply(const struct rejudge *rejudge, struct snapshot *report);
