/* Starting the command to watch, as the user who called sudo. */
#pragma once

#include "base/base.h"

struct spawn;

/*
 * Forks a child that waits, before its exec, for spawn_release(); it exits if we die first.
 * The child gets SIGCONT when we die, so that it is never left stopped. Call this before any
 * thread starts. Logs why it fails.
 */
int spawn_open(char **argv, struct spawn **out);
pid_t spawn_pid(const struct spawn *spawn);
/* Lets the child exec, and waits until it has. Logs why the exec failed. */
int spawn_release(struct spawn *spawn);
/* Reaps the child if it has ended, and says so if it failed. One that still runs is left alone. */
void spawn_close(struct spawn *spawn);
