/* Sends each report wherever the options say: stdout or a file, a recording, HTTP, alerts. */
#pragma once

#include "cli/options.h"

struct presenter;

/* Opens every destination, so that a bad one fails before tracing starts. Logs why. */
int presenter_open(const struct options *options, struct presenter **out);
/* Outputs one report. Returns -EPIPE, without logging it, if the output pipe has been closed. */
int presenter_show(struct presenter *presenter, const struct snapshot *snapshot);
/*
 * Like presenter_show(), but for a live watch, which must never block on a destination. A
 * destination that is too far behind skips the report, unless `is_last`. A note in later snapshots
 * says how many were skipped.
 */
int presenter_show_live(struct presenter *presenter, struct snapshot *snapshot, bool is_last);
/* Adds a sample to the recording, if there is one, before the diagnosis changes it. */
int presenter_record_sample(struct presenter *presenter, const struct snapshot *sample);
/* Returns the bytes that are queued but not yet written. It is 0 except in a live watch. */
size_t presenter_backlog_bytes(const struct presenter *presenter);
/* Writes the formats that are one document for a whole run. */
int presenter_finish(struct presenter *presenter);
/* Calls presenter_finish() and frees the presenter. Output that is still queued is dropped. */
int presenter_close(struct presenter *presenter);

/* For a replay: adds a report without showing it, for use by timelines and --alert. */
void presenter_skim(struct presenter *presenter, const struct snapshot *snapshot);
