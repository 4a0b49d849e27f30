/* What CPU time costs a process in wall time, with a test double of the scheduler's figures. */
#include "probe/wall_time_cost.h"
#include "target/proc.h"
#include "unit.h"

#define PID 4242

static u64 waited_so_far_ns;

/* These two take the place of the real ones at link time. */
int proc_read_waited_ns(pid_t pid G_GNUC_UNUSED, pid_t thread G_GNUC_UNUSED, u64 *out)
{
	*out = waited_so_far_ns;
	return 0;
}

pid_t proc_find_thread(pid_t pid, bool (*accept)(pid_t, void *), void *context)
{
	return accept(pid, context) ? pid : 0;
}

/* For one thread that spends that share of its time waiting for a CPU. */
static double measure(double waiting_share, bool matters)
{
	const u64 period_ns = 110 * NS_PER_MS;
	struct pace pace;

	pace_start(&pace, PID);
	for (u64 round = 1; round <= 6; round++) {
		__u64 seen = 1ULL << (PID & 63);

		waited_so_far_ns += (u64)(waiting_share * (double)period_ns);
		pace_measure(&pace, &seen, matters, round * period_ns);
		assert_int_equal(seen, 0);
	}
	return pace.parallelism;
}

TEST(waiting_for_a_cpu_raises_the_bill_and_sleeping_does_not)
{
	assert_float_equal(measure(2.0 / 3, true), 1.0 / 3, 0.001);
	assert_float_equal(measure(2.0 / 3, false), 1, 0);
	assert_float_equal(measure(0, true), 1, 0);
	assert_float_equal(measure(0.99, true), 0.25, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(waiting_for_a_cpu_raises_the_bill_and_sleeping_does_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
