/* Reads a process's current environment. /proc has only the one that it started with. */
#pragma once

#include "base/base.h"

/*
 * Returns the process's current variables as "NAME=value", to be freed. Only those that start with
 * one of `prefixes` are read in full. Returns NULL if its memory may not be read, or if `environ`
 * cannot be found. `*address` caches the address of `environ`, and must start as 0.
 */
GStrv environment_read_current(pid_t pid, const char *const *prefixes, u64 *address);
