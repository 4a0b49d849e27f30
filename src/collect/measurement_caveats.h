/* Notes on what the tool could not measure, and why. They never judge the job's memory. */
#pragma once

#include "collect/event_dispatch.h"

void notes_describe(const struct dispatch *dispatch, u64 suspended_ns, struct snapshot *snapshot);
void notes_describe_process(const struct watched *process, struct snapshot *snapshot);
/* Logs what is being watched in that process, or fails and logs why nothing can be watched. */
int notes_check_pid(struct members *members, pid_t pid);
