/* Steps, floors and piles from a simulated allocator's counters, and the windows aimed by them. */
#include <math.h>

#include "collect/gpu_tracing_schedule.h"
#include "unit.h"

#define SWING_BYTES (2.0 * GIB)
#define assert_within(value, truth, share) assert_true(fabs((value) - (truth)) <= (share) * (truth))

/* Activations rise and fall through `busy_share` of each step, and the job then waits. */
struct job {
	double step_s, busy_share, kept_bytes_per_step;
	struct step_timing step_timing;
	double now_s;
};

static struct cache_counters counters_of(const struct job *job)
{
	double steps = floor(job->now_s / job->step_s);
	double phase = MIN((job->now_s / job->step_s - steps) / job->busy_share, 1);
	s64 bytes = (s64)(GIB + steps * job->kept_bytes_per_step +
			  SWING_BYTES * (1 - fabs(2 * phase - 1)));
	u64 allocations = (u64)(1000 * (steps + phase));

	return (struct cache_counters){bytes, 64 * GIB, 64 * GIB, allocations, 0, allocations, 0};
}

/* Polls a job for half a second, while it runs at `speed` times its usual pace. */
static struct step_timing_summary run_at_speed(struct job *job, GRand *random, double speed,
					       double *wall_s)
{
	for (int poll = 0; poll < 100; poll++) {
		double passed_s = g_rand_double_range(random, 0.00375, 0.00625);

		*wall_s += passed_s;
		job->now_s += speed * passed_s;
		struct cache_counters counters = counters_of(job);

		step_timing_add(&job->step_timing, *wall_s, &counters);
	}
	return step_timing_summarise(&job->step_timing);
}

static struct step_timing_summary run(struct job *job, GRand *random, double seconds)
{
	struct step_timing_summary summary = {0};
	double wall_s = job->now_s;

	for (int sample = 0; sample < 2 * seconds; sample++)
		summary = run_at_speed(job, random, 1, &wall_s);
	return summary;
}

TEST(steps_and_a_rising_floor_are_found_at_any_pace)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int trial = 0; trial < 100; trial++) {
		struct job job = {.step_s = 0.05 * pow(100, g_rand_double(random)),
				  .busy_share = g_rand_double_range(random, 0.4, 0.8),
				  .kept_bytes_per_step = 512 << g_rand_int_range(random, 8, 16)};
		struct step_timing_summary summary = run(&job, random, MAX(10, 20 * job.step_s));

		assert_within(summary.step_s, job.step_s, 0.15);
		assert_within(summary.rise_bytes_per_s, job.kept_bytes_per_step / job.step_s, 0.2);
		assert_within((double)summary.floor_bytes,
			      GIB + job.now_s / job.step_s * job.kept_bytes_per_step, 0.05);
		step_timing_clear(&job.step_timing);
	}
}

/* With no wait between steps, each reading misses the trough by a different amount. */
TEST(a_level_floor_is_seldom_taken_to_rise)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	int rises = 0, samples = 0;

	for (int trial = 0; trial < 20; trial++) {
		struct job job = {.step_s = 0.05 * pow(40, g_rand_double(random)), .busy_share = 1};

		for (int second = 0; second < 60; second++, samples++)
			rises += run(&job, random, 1).rise_bytes_per_s > 0;
		step_timing_clear(&job.step_timing);
	}
	assert_true(rises < samples / 50);
}

TEST(spikes_that_are_seldom_caught_do_not_hold_a_rising_floor_back)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(3);
	struct step_timing step_timing = {0};

	for (u64 poll = 1; poll <= 200 * 120; poll++) {
		s64 floor_bytes = GIB + (s64)poll * 16 * KIB;
		s64 spike_bytes = g_rand_int_range(random, 0, 2000) ? 0 : 8 * MIB;

		step_timing_add(&step_timing, (double)poll / 200,
				&(struct cache_counters){floor_bytes + spike_bytes, 64 * GIB,
							 64 * GIB, poll, 0, poll, 0});
		if (poll % 100 == 0)
			assert_in_range(step_timing_summarise(&step_timing).floor_bytes,
					floor_bytes - 12 * MIB, floor_bytes);
	}
	step_timing_clear(&step_timing);
}

TEST(a_spike_between_two_readings_counts_as_high)
{
	struct cache_counters before = {GIB, 8 * GIB, 6 * GIB, 1, 10 * GIB, 1, 0};
	struct cache_counters after = {GIB, 8 * GIB, 6 * GIB, 2, 13 * GIB, 2, 0};
	struct step_timing step_timing = {0};

	step_timing_add(&step_timing, 1, &before);
	step_timing_add(&step_timing, 2, &after);
	assert_int_equal(step_timing_summarise(&step_timing).high_bytes, 4 * GIB);
	step_timing_add(&step_timing, 3, &after);
	assert_int_equal(step_timing_summarise(&step_timing).high_bytes, GIB);
	step_timing_clear(&step_timing);
}

static void list(struct growing_sizes *growing_sizes, double now_s, int kept, int activations)
{
	struct cache_listing listing;

	cache_listing_open(&listing);
	for (int i = 0; i < 100 + kept + activations; i++) {
		u64 size_bytes = i < 100 ? 10 * MIB : i < 100 + kept ? 2 * MIB : 64 * KIB;

		g_array_append_val(listing.sizes, size_bytes);
		listing.allocated_bytes += (s64)size_bytes;
	}
	growing_sizes_add(growing_sizes, now_s, &listing, 16 * MIB);
	cache_listing_clear(&listing);
}

TEST(only_listings_that_agree_with_the_floor_tell_what_growing_sizes_up)
{
	struct growing_sizes growing_sizes = {0};

	list(&growing_sizes, 1, 8, 2000);
	list(&growing_sizes, 2, 16, 0);
	list(&growing_sizes, 3, 24, 2000);
	assert_int_equal(growing_sizes.found.block_bytes, 0);
	list(&growing_sizes, 4, 32, 1);
	assert_int_equal(growing_sizes.found.block_bytes, 2 * MIB);
	assert_int_equal(growing_sizes.found.classes, 1ULL << size_class(2 * MIB));
	growing_sizes_clear(&growing_sizes);
}

TEST(windows_rest_then_seek_then_learn_from_what_they_catch)
{
	g_autoptr(GArray) caches = g_array_set_size(array_new(struct gpu_cache), 1);
	struct allocator_reading *reading = &g_array_index(caches, struct gpu_cache, 0).reading;
	struct window_result activations = {100.0 * MIB, 500}, nothing = {0}, leak = {MIB, 3};
	struct window_plan window_plan = {0};
	struct aim aim;

	reading->step_timing = (struct step_timing_summary){
		.step_s = 0.25, .step_allocations = 10000, .allocations_per_s = 40000};
	assert_false(window_plan_update(&window_plan, 1, caches, NULL, &aim));
	assert_true(aim.is_resting);

	/* One block in every eight steps. */
	reading->step_timing.rise_bytes_per_s = MIB;
	reading->pile = (struct pile){1 << 24, 2 * MIB, 1};
	struct allocator_reading rising = *reading;

	/* A rise that is seen once, with no block size yet, starts no search. */
	reading->pile = (struct pile){0};
	assert_false(window_plan_update(&window_plan, 1.25, caches, NULL, &aim));
	reading->step_timing.rise_bytes_per_s = 0;
	assert_false(window_plan_update(&window_plan, 1.5, caches, NULL, &aim));
	assert_true(aim.is_resting);

	*reading = rising;
	assert_true(window_plan_update(&window_plan, 1.75, caches, NULL, &aim));
	/* The sizes are remembered through a reading that does not show the rise. */
	reading->pile = (struct pile){0};
	reading->step_timing.rise_bytes_per_s = 0;
	assert_false(window_plan_update(&window_plan, 2, caches, NULL, &aim));
	*reading = rising;
	assert_true(aim.is_seeking && !aim.is_resting);
	assert_int_equal(aim.record_ns, 5 * NS_PER_S);
	assert_int_equal(aim.skipped_classes, ~(1ULL << 24));
	u64 watch_ns = aim.watch_ns;

	assert_true(watch_ns >= NS_PER_S / 2);
	assert_true(window_plan_update(&window_plan, 3, caches, &activations, &aim));
	assert_int_equal(aim.watch_ns, 2 * watch_ns);
	window_plan_update(&window_plan, 4, caches, &nothing, &aim);
	assert_true(window_plan_update(&window_plan, 5, caches, &nothing, &aim));
	assert_int_equal(aim.skipped_classes, 0);
	assert_false(window_plan_update(&window_plan, 6, caches, &leak, &aim));
	assert_false(aim.is_seeking);

	reading->step_timing.rise_bytes_per_s = 0;
	window_plan_update(&window_plan, 60, caches, NULL, &aim);
	assert_true(aim.is_resting);
}

TEST(a_window_has_whole_steps_and_the_rate_of_the_rise_however_the_pace_varies)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(4);
	g_autoptr(GArray) caches = g_array_set_size(array_new(struct gpu_cache), 1);
	struct allocator_reading *reading = &g_array_index(caches, struct gpu_cache, 0).reading;
	int windows = 0;

	reading->pile = (struct pile){1 << 24, 2 * MIB, 1};
	for (int trial = 0; trial < 50; trial++) {
		struct job job = {.step_s = 0.04,
				  .busy_share = 0.6,
				  .kept_bytes_per_step = 2 * MIB,
				  .now_s = 1};
		struct cache_counters counters = counters_of(&job);
		struct window_plan window_plan = {0};
		double wall_s = 1, speed = 1;
		struct aim aim;

		/* The first sample comes right after the first reading, within a burst. */
		step_timing_add(&job.step_timing, wall_s, &counters);
		job.now_s += job.step_s / 2;
		counters = counters_of(&job);
		step_timing_add(&job.step_timing, wall_s += 0.001, &counters);
		reading->step_timing = step_timing_summarise(&job.step_timing);
		for (int sample = 0; sample < 60; sample++) {
			window_plan_update(&window_plan, wall_s, caches, NULL, &aim);
			if (aim.is_seeking) {
				double steps_per_s = aim.requests_per_s / 1000;

				assert_within((double)aim.watch_ns / NS_PER_S * steps_per_s, 2.25,
					      0.15);
				assert_within(steps_per_s * job.kept_bytes_per_step,
					      window_plan.rise.bytes_per_s, 0.5);
				windows++;
			}
			if (sample % 6 == 0)
				speed = g_rand_double_range(random, 0.25, 1);
			reading->step_timing = run_at_speed(&job, random, speed, &wall_s);
		}
		step_timing_clear(&job.step_timing);
	}
	assert_true(windows > 2000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(steps_and_a_rising_floor_are_found_at_any_pace),
		cmocka_unit_test(a_level_floor_is_seldom_taken_to_rise),
		cmocka_unit_test(spikes_that_are_seldom_caught_do_not_hold_a_rising_floor_back),
		cmocka_unit_test(a_spike_between_two_readings_counts_as_high),
		cmocka_unit_test(
			only_listings_that_agree_with_the_floor_tell_what_growing_sizes_up),
		cmocka_unit_test(windows_rest_then_seek_then_learn_from_what_they_catch),
		cmocka_unit_test(
			a_window_has_whole_steps_and_the_rate_of_the_rise_however_the_pace_varies),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
