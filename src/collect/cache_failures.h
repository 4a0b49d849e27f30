/* A framework's allocator has run out of GPU memory. */
#pragma once

#include "collect/watched_process.h"

void cache_failures_handle(struct watched *process, const struct cache_oom_event *event);
/* For a process without hooks: tells of the failures that the last reading of its counters shows.
 */
void cache_failures_tell_counted(struct watched *process);
