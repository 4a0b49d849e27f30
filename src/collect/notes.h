/* What a watch cannot see, and why. These are about our own means, and never a verdict. */
#pragma once

#include "collect/event_dispatch.h"

void notes_describe(const struct dispatch *dispatch, u64 suspended_ns, struct snapshot *snapshot);
void notes_describe_process(const struct watched *process, struct snapshot *snapshot);
/* Says what is being watched in that process, or fails with why nothing can be. */
int notes_check_pid(struct members *members, pid_t pid);
