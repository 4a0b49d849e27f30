/* Reads the kernel's counts of the processes that the OOM killer has killed. */
#pragma once

#include "target/cgroup_mounts.h"

/* Each gives UNKNOWN if the count cannot be read. */
s64 oom_kills_on_machine(void);
s64 oom_kills_in_cgroup(const struct hierarchy *memory, const char *path);
s64 oom_kills_in_own_cgroup(void);
