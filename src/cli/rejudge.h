/* report --rejudge: today's diagnosis, on the samples that a recording keeps. */
#pragma once

#include "record/recording.h"

struct rejudge;

/* Reports must then be read in rising order. Logs why it fails. */
int rejudge_open(struct recording *recording, const char *path, struct rejudge **out);
void rejudge_close(struct rejudge *rejudge);
/* Gives the report that has just been read the new verdict, in place of the recorded one. */
void rejudge_apply(const struct rejudge *rejudge, struct snapshot *report);
