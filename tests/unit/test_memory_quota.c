/* The allowance of our own memory, on readings that the test makes up. */
#include "base/memory_quota.h"
#include "tests/unit/unit.h"

#define START_NS (100 * NS_PER_S)
#define STEP_NS (100 * NS_PER_MS)

static struct memory_reading read_given(void *context)
{
	return *(struct memory_reading *)context;
}

static void half_of_the_room_is_ours_with_what_the_kernel_holds_for_us(void **state G_GNUC_UNUSED)
{
	struct memory_reading reading = {.headroom_bytes = 100 * MIB, .own_bytes = 8 * MIB};

	assert_true(quota_permits(1000 * GIB, OMITTED_CENSUS));
	quota_count_outside(20 * MIB);
	quota_start(read_given, &reading);
	struct quota quota = quota_read(true);

	assert_int_equal(quota.own_bytes, 28 * MIB);
	assert_int_equal(quota.allowed_bytes, 64 * MIB);
	assert_true(quota_permits(28 * MIB, OMITTED_CENSUS));
	assert_false(quota_permits(29 * MIB, OMITTED_SYMBOLS));
	assert_int_equal(quota_read(true).omissions, 1 << OMITTED_SYMBOLS);
	quota_stop();
}

static void a_fall_is_taken_to_go_on(void **state G_GNUC_UNUSED)
{
	struct room_history history = {0};

	assert_int_equal(room_history_add(&history, 900 * MIB, START_NS), 900 * MIB);
	assert_int_equal(room_history_add(&history, 800 * MIB, START_NS + STEP_NS), 700 * MIB);
	assert_in_range(room_history_add(&history, 800 * MIB, START_NS + 90 * STEP_NS), 798 * MIB,
			800 * MIB);
}

static void
a_swing_counts_at_its_least_until_it_has_been_over_for_a_while(void **state G_GNUC_UNUSED)
{
	struct room_history history = {0};
	u64 now_ns = START_NS;
	s64 room_bytes = 0;

	for (int step = 0; step < 600; step++, now_ns += STEP_NS)
		assert_int_equal(room_history_add(&history, (step % 5 ? 900 : 200) * MIB, now_ns),
				 200 * MIB);
	for (int step = 0; step < 210; step++, now_ns += STEP_NS)
		room_bytes = room_history_add(&history, 900 * MIB, now_ns);
	assert_int_equal(room_bytes, 900 * MIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(half_of_the_room_is_ours_with_what_the_kernel_holds_for_us),
		cmocka_unit_test(a_fall_is_taken_to_go_on),
		cmocka_unit_test(a_swing_counts_at_its_least_until_it_has_been_over_for_a_while),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
