/* Rights: the ids, groups and capabilities that decide which files a process may open. */
#pragma once

#include "base/base.h"

/* What the kernel saw of a thread's rights at one moment. */
struct seen_rights {
	uid_t uid; /* these two are the ids for the file system */
	gid_t gid;
	u32 capabilities; /* the first 32 effective ones, in its own user namespace */
};

/* Reference counted, and never changed. */
struct rights;

/* NULL if the process has gone. */
struct rights *rights_read(pid_t pid);
/*
 * The rights that a thread of `pid` had when they were `seen`, or fewer if the process has gone or
 * changed them again. Returns a new reference to `before`, which may be NULL, if the thread still
 * had those rights.
 */
struct rights *rights_when_seen(struct rights *before, pid_t pid, const struct seen_rights *seen);
/* These two accept NULL. */
struct rights *rights_ref(struct rights *rights);
void rights_unref(struct rights *rights);

/* Equal for equal rights. */
u64 rights_hash(const struct rights *rights);
/*
 * Gives the calling thread these rights and no other privilege, permanently. Returns false on
 * failure.
 */
bool rights_assume(const struct rights *rights);
