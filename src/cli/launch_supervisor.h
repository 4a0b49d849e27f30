/*
 * When we start a command, the process that our caller waits for is a small *supervisor*. Its child
 * is the watch, and the watch's child is the command. However the watch ends, even by an OOM kill,
 * the supervisor inherits the command, waits for it and passes on its exit status.
 */
#pragma once

#include "cli/options.h"

struct supervisor;

typedef enum exit_code supervised_watch(const struct options *options,
					struct supervisor *supervisor);

/* Returns the status to exit with, in both processes. Call it before any thread starts. */
int supervisor_run(const struct options *options, supervised_watch *watch);

/* The functions below are called in the watch process. */

void supervisor_note_command(struct supervisor *supervisor, pid_t pid);
/* Tells the supervisor not to wait for the command: the user asked only memleak-gpu to end. */
void supervisor_leave_command(struct supervisor *supervisor);
bool supervisor_is_gone(const struct supervisor *supervisor);
