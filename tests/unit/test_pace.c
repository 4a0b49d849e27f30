/* What CPU time costs a process in wall time, measured on children that share one CPU. */
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "probe/pace.h"
#include "unit.h"

static pid_t start_child(int cpu, bool spins)
{
	pid_t child = fork();
	cpu_set_t cpus;

	assert_true(child >= 0);
	if (child)
		return child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	for (;;)
		if (!spins)
			pause();
}

static double measure(pid_t pid, bool matters)
{
	struct pace pace;

	pace_start(&pace, pid);
	for (int round = 0; round < 6; round++) {
		__u64 seen = 1ULL << (pid & 63);

		g_usleep(110000);
		pace_measure(&pace, &seen, matters, monotonic_ns());
		assert_int_equal(seen, 0);
	}
	return pace.parallelism;
}

TEST(waiting_for_a_cpu_raises_the_bill_and_sleeping_does_not)
{
	int cpu = sched_getcpu();

	if (access("/proc/self/schedstat", R_OK)) {
		print_message("this kernel does not count the time that threads wait\n");
		skip();
	}
	pid_t children[] = {start_child(cpu, false), start_child(cpu, true), start_child(cpu, true),
			    start_child(cpu, true)};

	assert_true(measure(children[1], true) < 0.7);
	assert_true(measure(children[1], false) == 1);
	assert_true(measure(children[0], true) > 0.9);
	for (size_t i = 0; i < G_N_ELEMENTS(children); i++) {
		kill(children[i], SIGKILL);
		waitpid(children[i], NULL, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(waiting_for_a_cpu_raises_the_bill_and_sleeping_does_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
