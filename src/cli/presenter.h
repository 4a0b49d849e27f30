/* Sends each report wherever the options say: stdout or a file, a recording, HTTP, alerts. */
#pragma once

#include "cli/options.h"

struct presenter;

/* Opens every destination, so that a bad one fails before tracing starts. Logs why. */
int presenter_open(const struct options *options, struct presenter **out);
/* -EPIPE, which is not logged, means that the reader has gone. */
int presenter_show(struct presenter *presenter, const struct snapshot *snapshot);
/* Writes the formats that are one document for a whole run, and frees the presenter. */
int presenter_close(struct presenter *presenter);

/* For a replay: a report that is only history. It is kept for timelines and --alert. */
void presenter_skim(struct presenter *presenter, const struct snapshot *snapshot);
