/* The switch of machine-wide hooks, over a double of the kernel that refuses for a while. */
#include "base/clock.h"
#include "probe/hook_switch.h"
#include "unit.h"

#define PATIENCE_NS (30 * NS_PER_S)

/* The double. These two functions take the place of the real ones when the test is linked. */
struct kernel {
	int refusals_left;
	int attached;
};

int kernel_attach_hooks(struct kernel *kernel, enum source source G_GNUC_UNUSED)
{
	if (g_atomic_int_add(&kernel->refusals_left, -1) > 0)
		return -ENOMEM;
	g_atomic_int_set(&kernel->attached, true);
	return 0;
}

void kernel_detach_hooks(struct kernel *kernel, enum source source G_GNUC_UNUSED)
{
	g_atomic_int_set(&kernel->attached, false);
}

/* As the governor does, at each of its ticks. */
static void keep_wanting(struct hook_switch *hooks, struct kernel *kernel, bool attached)
{
	u64 deadline_ns = monotonic_ns() + PATIENCE_NS;

	while (hook_switch_is_on(hooks) != attached ||
	       g_atomic_int_get(&kernel->attached) != attached) {
		assert_true(monotonic_ns() < deadline_ns);
		hook_switch_want(hooks, attached);
		g_usleep(1000);
	}
}

TEST(hooks_that_were_refused_are_tried_again)
{
	struct kernel kernel = {.refusals_left = 2, .attached = true};
	struct hook_switch *hooks = hook_switch_open(&kernel, SOURCE_PAGES);

	keep_wanting(hooks, &kernel, false);
	keep_wanting(hooks, &kernel, true);
	assert_int_equal(kernel.refusals_left, -1);
	hook_switch_close(hooks);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hooks_that_were_refused_are_tried_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
