/* Waits for a key in `top` that makes a request, and handles signals in the meantime. */
#include "cli/top_wait_for_key.h"

#include <poll.h>

#include "base/clock.h"
#include "cli/signals.h"
#include "top/terminal.h"

struct top_request await_request(struct top *top, int signal_fd, u64 deadline_ns)
{
	struct pollfd fds[] = {{signal_fd, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
	struct top_request request;
	struct caught_signal caught;

	while (!(request = top_step(top)).kind && monotonic_ns() < deadline_ns) {
		poll(fds, G_N_ELEMENTS(fds), TOP_PERIOD_MS);
		if (!signals_take(signal_fd, &caught))
			continue;
		if (!caught.suspends)
			return (struct top_request){.kind = TOP_QUIT};
		signals_prepare_stop(caught.number);
		terminal_leave();
		signals_stop(caught.number);
		terminal_return();
	}
	return request;
}
