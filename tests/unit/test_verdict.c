/* The rule on one quantity, against seeded histories whose answer is known. */
#include <math.h>

#include "diagnose/trend_verdict.h"
#include "unit.h"

#define LEAST_BYTES (1.0 * MIB)
#define HOUR_S 3600.0

/* The sum of these parts. Any that is zero is left out. */
struct shape {
	double bytes_per_s, begins_s, ends_s;
	double step_s;  /* the growth comes all at once, this often */
	double pause_s; /* or in ramps of `step_s` with this between them */
	double tooth_bytes, tooth_s;
	double noise_bytes;
};

struct outcome {
	double first_s, last_s; /* of the verdict "rising"; 0 if it never was */
	int episodes;
	bool rising;
	double bytes_per_s;
	u32 most_points;
};

static double value_at(const struct shape *shape, double time_s, GRand *random)
{
	double growing_s = MAX(MIN(time_s, shape->ends_s ?: time_s) - shape->begins_s, 0);
	double cycle_s = shape->step_s + shape->pause_s;

	if (shape->pause_s)
		growing_s = floor(growing_s / cycle_s) * shape->step_s +
			    MIN(fmod(growing_s, cycle_s), shape->step_s);
	else if (shape->step_s)
		growing_s -= fmod(growing_s, shape->step_s);
	return shape->bytes_per_s * growing_s + shape->noise_bytes * g_rand_double(random) +
	       (shape->tooth_s ? shape->tooth_bytes * fmod(time_s / shape->tooth_s, 1) : 0);
}

static struct outcome run(struct shape shape, double duration_s, u32 seed)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	struct trend trend = {0};
	struct outcome outcome = {0};
	double time_s = 0;

	while (time_s < duration_s) {
		double bytes = value_at(&shape, time_s, random);

		trend_add(&trend, time_s, bytes, bytes, LEAST_BYTES);
		outcome.episodes += trend.rising && !outcome.rising;
		outcome.rising = trend.rising;
		outcome.most_points = MAX(outcome.most_points, trend.history.capacity);
		if (trend.rising) {
			outcome.first_s = outcome.first_s ?: time_s;
			outcome.last_s = time_s;
			outcome.bytes_per_s = trend.climb.bytes_per_s;
		}
		time_s += g_rand_double_range(random, 0.35, 0.65);
	}
	trend_clear(&trend);
	return outcome;
}

static void assert_steady_leak(struct outcome outcome, double by_s, double bytes_per_s)
{
	assert_true(outcome.rising);
	assert_int_equal(outcome.episodes, 1);
	assert_in_range(outcome.first_s, SHORTEST_WINDOW_S, by_s);
	assert_in_range(100 * outcome.bytes_per_s / bytes_per_s, 80, 120);
}

TEST(a_clear_leak_is_found_by_the_first_verdict)
{
	for (u32 seed = 0; seed < 20; seed++) {
		struct shape leak = {.bytes_per_s = 5 * MIB, .noise_bytes = MIB};

		assert_steady_leak(run(leak, 60, seed), FIRST_VERDICT_S, 5 * MIB);
	}
}

TEST(a_leak_that_begins_late_is_found_as_soon)
{
	struct shape leak = {.bytes_per_s = 5 * MIB, .begins_s = HOUR_S};

	assert_steady_leak(run(leak, HOUR_S + 60, 1), HOUR_S + FIRST_VERDICT_S, 5 * MIB);
}

TEST(a_leak_is_found_beneath_larger_swings)
{
	for (u32 seed = 0; seed < 10; seed++) {
		struct shape leak = {
			.bytes_per_s = 2 * MIB, .tooth_bytes = 100 * MIB, .tooth_s = 7};

		assert_steady_leak(run(leak, 300, seed), 100, 2 * MIB);
	}
}

TEST(a_few_megabytes_an_hour_show_after_hours_in_bounded_memory)
{
	struct shape leak = {.bytes_per_s = 3 * MIB / HOUR_S, .noise_bytes = 20 * MIB};
	struct outcome outcome = run(leak, 8 * HOUR_S, 1);

	assert_steady_leak(outcome, 3 * HOUR_S, leak.bytes_per_s);
	assert_in_range(outcome.most_points, 1, 224);
}

TEST(a_leak_once_an_epoch_does_not_flip)
{
	for (int epoch_s = 4; epoch_s < 400; epoch_s = epoch_s * 3 / 2) {
		struct shape leak = {.bytes_per_s = 2 * MIB, .step_s = epoch_s};

		assert_steady_leak(run(leak, 20 * epoch_s, epoch_s), 6 * epoch_s, 2 * MIB);
	}
}

TEST(a_leak_in_ramps_stays_one_from_its_second_ramp)
{
	struct shape leak = {.bytes_per_s = 4 * MIB, .step_s = 15, .pause_s = 40};
	struct outcome outcome = run(leak, 1000, 1);

	assert_int_equal(outcome.episodes, 2);
	assert_true(outcome.rising);
}

TEST(a_burst_that_ends_stops_rising_for_good)
{
	for (u32 seed = 0; seed < 20; seed++) {
		struct shape burst = {
			.bytes_per_s = 8 * MIB, .ends_s = 30, .noise_bytes = seed * MIB};
		struct outcome outcome = run(burst, 300, seed);

		assert_int_equal(outcome.episodes, 1);
		assert_in_range(outcome.last_s, 30, 50);
	}
}

TEST(a_short_burst_or_two_steps_are_never_a_leak)
{
	struct shape burst = {.bytes_per_s = 50 * MIB, .ends_s = 6};
	struct shape steps = {.bytes_per_s = 50 * MIB, .ends_s = 45, .step_s = 20};

	assert_int_equal(run(burst, 200, 1).episodes, 0);
	assert_int_equal(run(steps, 200, 1).episodes, 0);
}

TEST(noise_seldom_raises_an_alarm)
{
	int alarms = 0;

	for (u32 seed = 0; seed < 300; seed++)
		alarms += run((struct shape){.noise_bytes = 200 * MIB}, 300, seed).episodes;
	print_message("%d false alarms in 25 hours of noise\n", alarms);
	assert_in_range(alarms, 0, 1);
}

TEST(quick_sawtooths_seldom_raise_an_alarm)
{
	int alarms = 0;

	for (u32 seed = 0; seed < 300; seed++) {
		struct shape saw = {.tooth_bytes = 300 * MIB, .tooth_s = 0.1 + seed * 0.03};

		alarms += run(saw, 300, seed).episodes;
	}
	print_message("%d false alarms in 25 hours of sawtooths\n", alarms);
	assert_in_range(alarms, 0, 1);
}

TEST(a_slow_sawtooth_passes_for_a_leak_only_once)
{
	for (int tooth_s = 15; tooth_s < 300; tooth_s *= 2) {
		struct shape saw = {.tooth_bytes = 300 * MIB, .tooth_s = tooth_s};
		struct outcome outcome = run(saw, 15 * tooth_s, 1);

		assert_int_equal(outcome.episodes, 1);
		assert_in_range(outcome.last_s, 0, tooth_s);
	}
}

TEST(rare_temporaries_do_not_hide_a_leak)
{
	struct trend trend = {0};

	for (int sample = 0; sample < 50; sample++) {
		double bytes = (100.0 + sample + (sample == 14 || sample == 25 ? 60 : 0)) * MIB;

		trend_add(&trend, sample * 0.5, bytes, bytes, LEAST_BYTES);
	}
	assert_true(trend.rising);
	trend_clear(&trend);
}

TEST(the_peaks_of_steps_before_a_leak_do_not_delay_its_verdict)
{
	struct trend trend = {0};

	for (int sample = 0; sample <= 2 * (60 + FIRST_VERDICT_S); sample++) {
		double bytes = (100.0 + MAX(sample - 120, 0)) * MIB;

		trend_add(&trend, sample * 0.5, bytes, bytes + 60 * MIB, LEAST_BYTES);
	}
	assert_true(trend.rising);
	trend_clear(&trend);
}

TEST(a_queue_that_once_fills_slowly_is_no_leak)
{
	struct trend trend = {0};
	static const int fill_s[] = {1, 2, 6, 1, 14, 2, 25, 9};
	int sample = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(fill_s); i++) {
		for (int tick = -6; tick <= 2 * fill_s[i]; tick++) {
			double bytes = 300.0 * MIB * MAX(tick, 0) / fill_s[i];

			trend_add(&trend, sample++ * 0.5, bytes, bytes, LEAST_BYTES);
			assert_false(trend.rising);
		}
	}
	trend_clear(&trend);
}

TEST(thinning_keeps_extremes_and_stays_bounded_for_weeks)
{
	struct history history = {0};

	for (int time_s = 0; time_s < 30 * 24 * HOUR_S; time_s += 10) {
		bool odd = time_s == 29 * 24 * HOUR_S;

		history_add(&history, time_s, odd ? 1 : 100, odd ? 999 : 100);
	}
	assert_in_range(history.capacity, 1, HISTORY_MAX_POINTS);
	assert_int_equal(history_floor_since(&history, 0), 1);
	assert_int_equal(history_high_since(&history, 0, 0), 999);
	assert_int_equal(history_floor_since(&history, 29.5 * 24 * HOUR_S), 100);
	history_clear(&history);
}

TEST(one_burst_and_then_a_trickle_is_no_rise_in_steps)
{
	struct history burst = {0}, stairs = {0};

	for (int time_s = 0; time_s <= 24; time_s++) {
		double burst_bytes = (time_s >= 2 ? 12 * MIB : 0) + time_s * KIB;
		double stairs_bytes = floor(time_s / 4.0) * 2 * MIB;

		history_add(&burst, time_s, burst_bytes, burst_bytes);
		history_add(&stairs, time_s, stairs_bytes, stairs_bytes);
	}
	assert_false(rose_in_steps(&burst, 0, 4 * LEAST_BYTES));
	assert_true(rose_in_steps(&stairs, 0, 4 * LEAST_BYTES));
	history_clear(&burst);
	history_clear(&stairs);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_clear_leak_is_found_by_the_first_verdict),
		cmocka_unit_test(a_leak_that_begins_late_is_found_as_soon),
		cmocka_unit_test(a_leak_is_found_beneath_larger_swings),
		cmocka_unit_test(a_few_megabytes_an_hour_show_after_hours_in_bounded_memory),
		cmocka_unit_test(a_leak_once_an_epoch_does_not_flip),
		cmocka_unit_test(a_leak_in_ramps_stays_one_from_its_second_ramp),
		cmocka_unit_test(a_burst_that_ends_stops_rising_for_good),
		cmocka_unit_test(a_short_burst_or_two_steps_are_never_a_leak),
		cmocka_unit_test(noise_seldom_raises_an_alarm),
		cmocka_unit_test(quick_sawtooths_seldom_raise_an_alarm),
		cmocka_unit_test(a_slow_sawtooth_passes_for_a_leak_only_once),
		cmocka_unit_test(rare_temporaries_do_not_hide_a_leak),
		cmocka_unit_test(the_peaks_of_steps_before_a_leak_do_not_delay_its_verdict),
		cmocka_unit_test(a_queue_that_once_fills_slowly_is_no_leak),
		cmocka_unit_test(one_burst_and_then_a_trickle_is_no_rise_in_steps),
		cmocka_unit_test(thinning_keeps_extremes_and_stays_bounded_for_weeks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
