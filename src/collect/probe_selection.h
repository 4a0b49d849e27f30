/* Chooses which probes a process gets, from the code that it has mapped. */
#pragma once

#include "collect/watched_process.h"

void probing_update(struct watched *process);
/* Loads the code that the process has newly mapped, and then calls probing_update(). */
void probing_refresh(struct watched *process);
/*
 * Moves the probes to a live thread if the main thread has exited. Call it at each sample with the
 * live thread of the new status, before that replaces `process->status`.
 */
void probing_follow_thread(const struct watched *process, pid_t thread);
