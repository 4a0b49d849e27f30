/* Starting the command to watch, as the user who called sudo. */
#pragma once

#include "base/base.h"

struct spawn;

/*
 * Forks a child that waits, before its exec, for spawn_release(); it exits if we die first.
 * After its exec it never waits for us. It inherits our signal mask and the signals that we ignore,
 * so call this before those change, and before any thread starts. Logs why it fails.
 */
int spawn_open(char **argv, struct spawn **out);
pid_t spawn_pid(const struct spawn *spawn);
/* Returns the paths of the files that the command will map as it starts; see program_files(). */
const GPtrArray *spawn_files(const struct spawn *spawn);
/* Whether the command has been allowed to exec, and has not yet ended. */
bool spawn_is_running(const struct spawn *spawn);
/* Whether the command has ended with a status other than 0, or by a signal. */
bool spawn_has_failed(const struct spawn *spawn);
/* Lets the child exec. Returns a descriptor that is readable once spawn_release() will not wait. */
int spawn_let_go(struct spawn *spawn);
/* Lets the child exec, and waits until it has. Logs why the exec failed. */
int spawn_release(struct spawn *spawn);
/* Kills a child that was never released. A released child is neither killed nor reaped. */
void spawn_close(struct spawn *spawn);
