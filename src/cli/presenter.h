/* Sends each report wherever the options say: stdout or a file, a recording, HTTP, alerts. */
#pragma once

#include "cli/options.h"

struct presenter;

/* Opens every destination, so that a bad one fails before tracing starts. Logs why. */
int presenter_open(const struct options *options, struct presenter **out);
/* -EPIPE, which is not logged, means that the reader has gone. */
int presenter_show(struct presenter *presenter, const struct snapshot *snapshot);
/*
 * The same while watching, when no destination may hold us up. One that is too far behind misses
 * the report, unless `is_last`, and a note in later snapshots counts those.
 */
int presenter_show_live(struct presenter *presenter, struct snapshot *snapshot, bool is_last);
/* Adds a sample to the recording, if there is one, before the diagnosis changes it. */
int presenter_record_sample(struct presenter *presenter, const struct snapshot *sample);
/* How much is still to be written, which is only ever so while watching. */
size_t presenter_backlog_bytes(const struct presenter *presenter);
/* Writes the formats that are one document for a whole run. */
int presenter_finish(struct presenter *presenter);
/* Finishes, and frees the presenter. A backlog is given up. */
int presenter_close(struct presenter *presenter);

/* For a replay: a report that is only history. It is kept for timelines and --alert. */
void presenter_skim(struct presenter *presenter, const struct snapshot *snapshot);
