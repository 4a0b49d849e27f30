/*
 * An output file or stdout (a "sink"). Under sudo, a file is opened as the user who ran sudo. Other
 * users cannot redirect the path to a different file: see base/safe_path.h.
 */
#pragma once

#include "cli/options.h"

struct sink;

/*
 * A NULL `path` is stdout. A file that has content is refused, unless `overwrite`; even then it
 * stays as it is until the first write. Logs why it fails.
 */
int sink_open(const char *path, bool overwrite, struct sink **out);
/* Opens the file of --output, or stdout. It refuses a file that is also an input. */
int sink_open_output(const struct options *options, struct sink **out);
/* Removes a file that we made and never wrote to. */
void sink_close(struct sink *sink);

/* Appends all of `data` to a file, or none of it. Logs any error but -EPIPE. */
int sink_append(struct sink *sink, const GString *data);
/* Whether it is a regular file, which sink_replace() can rewrite. */
bool sink_is_file(const struct sink *sink);
/* Replaces the content atomically, so that a reader never sees half of it. Logs why it fails. */
int sink_replace(struct sink *sink, const GString *data);
/* Whether `path` leads to the regular file that this sink writes. */
bool sink_is_at(const struct sink *sink, const char *path);
/*
 * Returns `options->view` adapted to the output. Call it for each report, since a terminal can be
 * resized.
 */
struct view_options sink_view(const struct sink *sink, const struct options *options);

typedef struct sink Sink;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sink, sink_close)
