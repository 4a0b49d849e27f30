/* The signals that end or suspend a watch. They arrive through a descriptor. */
#pragma once

#include "base/base.h"

struct caught_signal {
	int number;
	bool from_terminal; /* then the whole foreground job got it */
	bool suspends;
};

/*
 * Blocks the signals, and returns their descriptor. Call it before any thread starts, so that each
 * inherits the mask. With a command, we also outlast what it may handle, such as SIGQUIT.
 */
int signals_catch(bool has_command);
/* False if none is waiting. */
bool signals_take(int fd, struct caught_signal *out);
/*
 * Stopping for a signal that suspends takes two steps. A SIGCONT that comes between them, while the
 * probes come off, cancels the stop. Else the second returns once we are continued.
 */
void signals_prepare_stop(int number);
void signals_stop(int number);
/* While we cannot answer them, lets those signals stop us at once. */
void signals_allow_stop(bool allowed);
