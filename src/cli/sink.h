/* A file or stdout to write to. Under sudo, a file is reached with the caller's rights. */
#pragma once

#include "model/view.h"

struct sink;

/*
 * A NULL `path` is stdout. A file that has content is refused, unless `overwrite`; even then it
 * stays as it is until the first write. Logs why it fails.
 */
int sink_open(const char *path, bool overwrite, struct sink **out);
/* Removes a file that we made and never wrote to. */
void sink_close(struct sink *sink);

/* Appends all of `data` to a file, or none of it. Logs any error but -EPIPE. */
int sink_append(struct sink *sink, const GString *data);
/* Whether it is a regular file, which sink_replace() can rewrite. */
bool sink_is_file(const struct sink *sink);
/* Swaps the content at once, so that a reader never sees half of it. Logs why it fails. */
int sink_replace(struct sink *sink, const GString *data);
/* Whether `path` leads to the same regular file. */
bool sink_is_at(const struct sink *sink, const char *path);
/* Sets colour, columns and lines for what the sink is now: a terminal can be resized. */
void sink_describe(const struct sink *sink, struct view_options *view);

typedef struct sink Sink;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sink, sink_close)
