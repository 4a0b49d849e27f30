/* Reads a process's current environment. /proc has only the one that it started with. */
#pragma once

#include "base/base.h"

/*
 * Its variables as they are now, as "NAME=value", to be freed. Only those that start with one of
 * `prefixes` are read in full. NULL if its memory may not be read, or it has no `environ` that we
 * can find. `*address` remembers where that is, and starts as 0.
 */
GStrv environment_read_current(pid_t pid, const char *const *prefixes, u64 *address);
