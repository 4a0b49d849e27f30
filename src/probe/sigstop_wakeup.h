/*
 * Wakes this tool after a SIGSTOP. That signal cannot be caught, and would leave the probes
 * attached with nothing enforcing the slowdown budget. So the governor keeps postponing a timer
 * that sends us SIGCONT. If we are stopped, the timer expires and we run long enough to detach the
 * probes; see kernel_owes_stop().
 */
#pragma once

#include <time.h>

#include "base/base.h"

struct stop_timer {
	timer_t id;
	bool exists;
	u64 expiry_ns;
};

void stop_timer_open(struct stop_timer *timer);
void stop_timer_close(struct stop_timer *timer);
/* Sets the timer to expire soon after `next_tick_ns`, the time when this should next be called. */
void stop_timer_postpone(struct stop_timer *timer, u64 next_tick_ns);
void stop_timer_cancel(struct stop_timer *timer);
