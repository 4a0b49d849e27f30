/* A process's view of the file system and its rights there, at one moment. It outlives the process.
 */
#pragma once

#include "target/capabilities.h"

struct root;

/* Reference counted. NULL if the process has gone. */
struct root *root_open(pid_t pid);
/*
 * A new reference, never NULL: the view of a thread of `pid` whose rights were just `seen`. It is
 * `before`, which may be NULL or the parent's, unless the process has changed its rights or its
 * root.
 */
struct root *root_when_seen(struct root *before, pid_t pid, const struct seen_rights *seen);
struct root *root_ref(struct root *root);
void root_unref(struct root *root);
/* Never 0, and equal for the same root folder with the same rights. */
u64 root_key(const struct root *root);

/*
 * Opens a regular file of at most `max_bytes` for reading, and returns its descriptor. No link
 * leads out of the root, and a FIFO or a device is refused without being opened. A relative
 * path starts at the process's working directory. With `as_owner`, only a file that the
 * process's user could open is opened.
 */
int root_open_file(struct root *root, const char *path, u64 max_bytes, bool as_owner);
/* The text of such a file that the process's user could open, to be freed; or else empty. `root`
 * may be NULL. */
char *root_read_text(struct root *root, const char *path, u64 max_bytes);
