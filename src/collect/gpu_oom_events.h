/* Handles the failures of a framework's caching allocator when it runs out of GPU memory. */
#pragma once

#include "collect/watched_process.h"

void cache_failures_handle(struct watched *process, const struct cache_oom_event *event);
/*
 * Reports the failures in the last reading of the allocator's counters. This is for a process
 * without hooks.
 */
void cache_failures_tell_counted(struct watched *process);
