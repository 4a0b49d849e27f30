/* What we forget after a loss was not freed, so it must not hide a leak that goes on. */
#include "diagnosis_fixture.h"

#define LOSS_EVERY_S 40

/* No single line grows enough to be judged, so only the device's total shows this leak. */
static void driver_leak_with_losses(struct stage *stage, double time_s)
{
	add_process(stage, PID, 0)->layers[LAYER_GPU].generation = (u32)(time_s / LOSS_EVERY_S);
	add_gpu(stage, GIB, 0)->driver_bytes = (s64)(RATE * fmod(time_s, LOSS_EVERY_S));
}

TEST(a_leak_of_driver_memory_is_found_again_after_each_loss)
{
	for (int losses = 0; losses < 4; losses++) {
		const struct finding *leak =
			play(*state, driver_leak_with_losses, losses * LOSS_EVERY_S + 25);

		assert_non_null(leak);
		assert_int_equal(leak->kind, FINDING_LEAK);
		assert_int_equal(leak->layer, LAYER_GPU);
		assert_near(leak->growth_bytes_per_s, RATE);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STAGED(a_leak_of_driver_memory_is_found_again_after_each_loss),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
