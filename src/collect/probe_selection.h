/* Which probes a process gets, going by the code that it has mapped. */
#pragma once

#include "collect/watched_process.h"

void probing_update(struct watched *process);
/* The same, after loading the code that the process has mapped since the last time. */
void probing_refresh(struct watched *process);
/* At each sample, with the live thread of its new status, before that replaces the old one. */
void probing_follow_thread(const struct watched *process, pid_t thread);
