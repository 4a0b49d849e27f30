/* A process's view of the file system, which outlives the process. */
#pragma once

#include "base/base.h"

struct root;

/* Reference counted. NULL if the process has gone. */
struct root *root_open(pid_t pid);
struct root *root_ref(struct root *root);
void root_unref(struct root *root);

/*
 * Opens a regular file of at most `max_bytes` for reading, and returns its descriptor. No link
 * leads out of the root, and a FIFO or a device is refused without being opened. A relative
 * path starts at the process's working directory. With `as_owner`, only a file that the
 * process's user could open is opened.
 */
int root_open_file(struct root *root, const char *path, u64 max_bytes, bool as_owner);
