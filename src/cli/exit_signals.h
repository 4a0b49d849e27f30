/* Decides whether the signals that a watch has caught ask it to end, and how. */
#pragma once

#include "cli/signals.h"

enum end_request {
	END_NOT_ASKED,
	END_UNDECIDED,    /* a second copy of the signal may follow; ask again soon */
	END_WITH_COMMAND, /* the whole job was signalled; end when the command does */
	END_WATCH,        /* stop watching, but still wait for the command */
	END_ALL,          /* stop watching and exit, leaving the command running */
};

/*
 * The time of the last direct and of the last forwarded signal (0 if there was none), and which
 * signals have not been acted on yet.
 */
struct end_signals {
	u64 direct_ns, forwarded_ns;
	bool direct_is_new, forwarded_is_new, has_terminal_signal;
};

void end_signals_add(struct end_signals *signals, const struct caught_signal *caught, u64 now_ns);
enum end_request end_signals_decide(struct end_signals *signals, bool command_runs, u64 now_ns);
