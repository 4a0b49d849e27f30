/*
 * Decides from the signals received whether to end the watch. A signal sent to the whole job
 * reaches the watch twice: directly, and forwarded by the supervisor. A signal meant for
 * memleak-gpu alone is only forwarded, because the pid that the user knows is the supervisor's.
 */
#include "cli/exit_signals.h"

/*
 * A direct and a forwarded signal within this time count as one signal to the whole job. The sender
 * may signal the job's processes one by one.
 */
#define SAME_SIGNAL_NS (NS_PER_S / 2)

void end_signals_add(struct end_signals *signals, const struct caught_signal *caught, u64 now_ns)
{
	if (caught->from_terminal) {
		signals->has_terminal_signal = true;
	} else if (caught->is_forwarded) {
		signals->forwarded_ns = now_ns;
		signals->forwarded_is_new = true;
	} else {
		signals->direct_ns = now_ns;
		signals->direct_is_new = true;
	}
}

static enum end_request request_of(const struct end_signals *signals, bool command_runs, u64 now_ns)
{
	u64 earlier_ns = MIN(signals->direct_ns, signals->forwarded_ns);
	u64 later_ns = MAX(signals->direct_ns, signals->forwarded_ns);

	if (!signals->has_terminal_signal && !signals->direct_is_new && !signals->forwarded_is_new)
		return END_NOT_ASKED;
	if (!command_runs)
		return END_WATCH;
	if (signals->has_terminal_signal || (earlier_ns && later_ns - earlier_ns < SAME_SIGNAL_NS))
		return END_WITH_COMMAND;
	if (now_ns - later_ns < SAME_SIGNAL_NS)
		return END_UNDECIDED;
	return signals->forwarded_is_new ? END_ALL : END_WATCH;
}

enum end_request end_signals_decide(struct end_signals *signals, bool command_runs, u64 now_ns)
{
	enum end_request request = request_of(signals, command_runs, now_ns);

	if (request != END_UNDECIDED)
		signals->direct_is_new = signals->forwarded_is_new = signals->has_terminal_signal =
			false;
	return request;
}
