/* The signals that end or suspend a watch. They arrive through a descriptor. */
#pragma once

#include <signal.h>

#include "base/base.h"

struct caught_signal {
	int number;
	bool from_terminal; /* if so, the whole foreground job received it */
	bool suspends;
	bool is_forwarded; /* the supervisor forwarded it */
};

/*
 * Returns the signals that we catch. With a command, they include those that the command may handle
 * itself, such as SIGQUIT, so that they do not kill us.
 */
sigset_t signals_caught(bool has_command);
bool signals_suspends(int number);
/* Forwards a signal that the supervisor received to the watch process `pid`. */
void signals_forward(pid_t pid, int number);

/*
 * Blocks the signals, and returns their descriptor. Call it before any thread starts, so that each
 * inherits the mask.
 */
int signals_catch(bool has_command);
/* Reads one pending signal. Returns false if there is none. */
bool signals_take(int fd, struct caught_signal *out);
/*
 * Suspending ourselves takes two steps, and the caller detaches the probes between them. A SIGCONT
 * that arrives in between cancels the stop. Otherwise signals_stop() returns once we are continued.
 */
void signals_prepare_stop(int number);
void signals_stop(int number);
/* Calls signals_prepare_stop(), then signals_stop(). */
void signals_stop_now(int number);
/*
 * Unblocks the suspend signals so that they stop us at once, or blocks them again. It is for times
 * when we cannot read the signal descriptor.
 */
void signals_allow_stop(bool allowed);
