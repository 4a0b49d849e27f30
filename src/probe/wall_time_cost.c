/* Measures how many CPUs a process keeps busy, and how long it waits for one. */
#include "probe/wall_time_cost.h"

#include "base/clock.h"
#include "target/proc.h"

#define CPU_PERIOD_NS (20 * NS_PER_MS)
#define WAITING_PERIOD_NS (100 * NS_PER_MS)
/*
 * The lower bound on `parallelism`, the number of CPUs that a process is taken to keep busy. A job
 * with less than this fraction of a CPU is slowed mostly by other causes, and should still get
 * enough probes for a report.
 */
#define LEAST_PARALLELISM 0.25

void pace_start(struct pace *pace, pid_t pid)
{
	*pace = (struct pace){.pid = pid, .parallelism = 1};
	if (clock_getcpuclockid(pid, &pace->cpu_clock))
		pace->cpu_clock = CLOCK_MONOTONIC;
}

static bool was_seen(pid_t thread, void *pace)
{
	return ((const struct pace *)pace)->recent_threads >> (thread & 63) & 1;
}

static void measure_waiting(struct pace *pace, u64 now_ns)
{
	pid_t thread = pace->thread && was_seen(pace->thread, pace)
			       ? pace->thread
			       : proc_find_thread(pace->pid, was_seen, pace);
	u64 waited_ns = 0;

	if (!thread || proc_read_waited_ns(pace->pid, thread, &waited_ns))
		thread = 0;
	if (thread && thread == pace->thread && waited_ns >= pace->waited_ns) {
		double share = (double)(waited_ns - pace->waited_ns) /
			       (double)(now_ns - pace->waited_read_ns);

		pace->waiting_share +=
			(MIN(share, 1) - pace->waiting_share) / (pace->has_waiting ? 2 : 1);
		pace->has_waiting = true;
	}
	pace->thread = thread;
	pace->waited_ns = waited_ns;
	pace->waited_read_ns = now_ns;
	pace->recent_threads = 0;
}

/*
 * Threads that hit probes in parallel each lose only their part of the total CPU time. A thread
 * that shares its CPU loses more wall time than CPU time, because it also waits for the CPU.
 */
void pace_measure(struct pace *pace, __u64 *threads_seen, bool matters, u64 now_ns)
{
	if (now_ns - pace->cpu_read_ns < CPU_PERIOD_NS)
		return;
	u64 seen = __atomic_exchange_n(threads_seen, 0, __ATOMIC_RELAXED);
	int threads = MAX(__builtin_popcountll(seen), 1);
	u64 cpu_ns = threads > 1 ? clock_ns(pace->cpu_clock) : 0;
	double busy_cpus =
		pace->cpu_ns && cpu_ns > pace->cpu_ns
			? (double)(cpu_ns - pace->cpu_ns) / (double)(now_ns - pace->cpu_read_ns)
			: 1;

	pace->recent_threads |= seen;
	if (!matters)
		pace->waiting_share = 0;
	else if (seen && now_ns - pace->waited_read_ns >= WAITING_PERIOD_NS)
		measure_waiting(pace, now_ns);
	pace->parallelism =
		MAX(MIN(MAX(busy_cpus, 1), threads * (1 - pace->waiting_share)), LEAST_PARALLELISM);
	pace->cpu_ns = cpu_ns;
	pace->cpu_read_ns = now_ns;
}
