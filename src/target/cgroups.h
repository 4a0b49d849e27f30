/* Memory cgroups, v1 and v2, and the names that people know them by. */
#pragma once

#include "model/snapshot.h"

struct cgroups;

struct cgroups *cgroups_open(void);
void cgroups_close(struct cgroups *cgroups);

/* The path of the cgroup that accounts for the memory of `pid`, to be freed; or NULL. */
char *cgroups_path_of(struct cgroups *cgroups, pid_t pid);
/*
 * Whether memleak-gpu itself counts against that cgroup's tightest memory limit. If the cgroup has
 * none, the limit is the machine's memory.
 */
bool cgroups_limit_is_ours(struct cgroups *cgroups, const char *path);
/* How many processes of that cgroup the OOM killer has killed; or UNKNOWN. */
s64 cgroups_oom_kills(const struct cgroups *cgroups, const char *path);

/*
 * Given processes with their `pid` and `cgroup` set, fills their `container` and `user`,
 * `snapshot->cgroups` and `snapshot->machine`. Cheap enough to call twice a second.
 * The cgroups of findings that are there already are described too, even if they have gone.
 */
void cgroups_describe(struct cgroups *cgroups, struct snapshot *snapshot);
