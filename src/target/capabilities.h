/* Rights: the ids, groups and capabilities that decide which files a process may open. */
#pragma once

#include "base/base.h"

/* A thread's ids and capabilities, as the kernel reported them with an event. */
struct seen_rights {
	uid_t uid; /* the file-system uid and gid (fsuid, fsgid) */
	gid_t gid;
	u32 capabilities; /* the low 32 effective capability bits, in its user namespace */
};

/* A process's ids, groups and capabilities. Reference counted, and never changed. */
struct rights;

/* NULL if the process has gone. */
struct rights *rights_read(pid_t pid);
/*
 * Returns the full rights of the thread of `pid` that had the ids in `seen`, or fewer rights if the
 * process has gone or has changed them again. If `before`, which may be NULL, matches `seen`, this
 * returns a new reference to it.
 */
struct rights *rights_when_seen(struct rights *before, pid_t pid, const struct seen_rights *seen);
/* These two accept NULL. */
struct rights *rights_ref(struct rights *rights);
void rights_unref(struct rights *rights);

/* Returns a hash of the ids, groups and capabilities. */
u64 rights_hash(const struct rights *rights);
/*
 * Gives the calling thread these rights and no other privilege, permanently. Returns false on
 * failure.
 */
bool rights_assume(const struct rights *rights);
