/* A POSIX timer that sends this process SIGCONT, to wake it after a SIGSTOP. */
#include "probe/sigstop_wakeup.h"

#include <signal.h>

#include "base/log.h"

/*
 * The governor's next pass (tick) may be this late on a busy machine. A needless SIGCONT does no
 * harm.
 */
#define LATENESS_NS (100 * NS_PER_MS)

void stop_timer_open(struct stop_timer *timer)
{
	struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};

	timer->expiry_ns = 0;
	timer->exists = !timer_create(CLOCK_MONOTONIC, &event, &timer->id);
	if (!timer->exists)
		log_warning("cannot create a timer (%s); if memleak-gpu is paused with SIGSTOP, "
			    "its probes will keep slowing the job",
			    g_strerror(errno));
}

void stop_timer_close(struct stop_timer *timer)
{
	if (timer->exists)
		timer_delete(timer->id);
}

static void set_expiry(struct stop_timer *timer, u64 expiry_ns)
{
	struct itimerspec when = {
		.it_value = {(time_t)(expiry_ns / NS_PER_S), (long)(expiry_ns % NS_PER_S)}};

	timer->expiry_ns = expiry_ns;
	if (timer->exists)
		timer_settime(timer->id, TIMER_ABSTIME, &when, NULL);
}

void stop_timer_postpone(struct stop_timer *timer, u64 next_tick_ns)
{
	/*
	 * Calls can be a millisecond apart, so skip the system call while the expiry is near
	 * enough.
	 */
	if (timer->expiry_ns < next_tick_ns + LATENESS_NS ||
	    timer->expiry_ns > next_tick_ns + 3 * LATENESS_NS)
		set_expiry(timer, next_tick_ns + 2 * LATENESS_NS);
}

void stop_timer_cancel(struct stop_timer *timer)
{
	set_expiry(timer, 0);
}
