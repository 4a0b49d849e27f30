/* A time limit whose deadline is extended by the time that its thread has waited for a CPU. */
#include "census/time_limit.h"

#include "base/clock.h"
#include "target/proc.h"

/*
 * If the kernel does not report waiting time, the value stays unchanged and the limit is wall time.
 */
static u64 read_waited_ns(const struct time_limit *limit)
{
	u64 waited_ns;

	return proc_read_waited_ns(getpid(), limit->thread, &waited_ns) ? limit->waited_ns
									: waited_ns;
}

struct time_limit time_limit_start(double seconds)
{
	struct time_limit limit = {gettid(), monotonic_ns() + (u64)(seconds * NS_PER_S), 0};

	limit.waited_ns = read_waited_ns(&limit);
	return limit;
}

bool time_limit_has_passed(struct time_limit *limit)
{
	u64 now_ns = monotonic_ns();

	if (now_ns <= limit->end_ns)
		return false;
	u64 waited_ns = read_waited_ns(limit);

	limit->end_ns += waited_ns - limit->waited_ns;
	limit->waited_ns = waited_ns;
	return now_ns > limit->end_ns;
}
