/*
 * A *root* is a process's root folder together with its file permissions at one moment. It can be
 * used after the process has exited.
 */
#pragma once

#include "target/capabilities.h"

struct root;

/* Reference counted. NULL if the process has gone. */
struct root *root_open(pid_t pid);
/*
 * Returns a new reference, never NULL, to the root folder and permissions of the thread of `pid`
 * that had the ids in `seen`. `before`, which may be NULL or come from the parent process, is
 * reused unless the process has changed its ids or its root folder.
 */
struct root *root_when_seen(struct root *before, pid_t pid, const struct seen_rights *seen);
struct root *root_ref(struct root *root);
void root_unref(struct root *root);
/* Returns a nonzero key that is equal for the same root folder with the same rights. */
u64 root_key(const struct root *root);

/*
 * Opens a regular file of at most `max_bytes` for reading, and returns its descriptor. No link
 * leads out of the root, and a FIFO or a device is refused without being opened. A relative
 * path starts at the process's working directory. With `as_owner`, only a file that the
 * process's user could open is opened.
 */
int root_open_file(struct root *root, const char *path, u64 max_bytes, bool as_owner);
/*
 * Reads a file like root_open_file() with `as_owner`. Returns its text, to be freed, which is empty
 * on failure. `root` may be NULL.
 */
char *root_read_text(struct root *root, const char *path, u64 max_bytes);
