/* Findings about GPUs, from made-up snapshots. */
#include "diagnosis_fixture.h"

static void gpu_leaks(struct stage *stage, double time_s)
{
	double tensor_bytes = 10 * RATE * time_s;
	double reserved_bytes = ceil(tensor_bytes / (20 * MIB)) * 20 * MIB;
	struct incident failure = {.finding.kind = FINDING_GPU_OOM};

	add_process(stage, PID, 0);
	add_device_row(stage, LAYER_TENSOR, 1, "empty", tensor_bytes);
	add_device_row(stage, LAYER_GPU, 2, "CUDACachingAllocator::malloc", reserved_bytes);
	add_device_row(stage, LAYER_GPU, 3, "cufftPlan", RATE * time_s);
	add_gpu(stage, tensor_bytes, reserved_bytes - tensor_bytes);
	g_array_append_val(stage->now->incidents, failure);
}

TEST(gpu_leaks_inside_and_outside_the_framework_are_told_apart)
{
	const struct finding *findings = play(*state, gpu_leaks, 20);

	assert_count((struct stage *)*state, 4);
	assert_int_equal(findings[0].kind, FINDING_GPU_OOM);
	assert_finding(&findings[1], FINDING_LEAK, LAYER_TENSOR, 1);
	assert_finding(&findings[2], FINDING_LEAK, LAYER_GPU, 3);
	assert_int_equal(findings[3].kind, FINDING_OOM_FORECAST);
	assert_near(findings[3].seconds_to_limit, (8 * GIB - 200 * RATE) / (11 * RATE));
}

static void leak_tensors_and_objects(struct stage *stage, double time_s, double objects_per_s)
{
	add_process(stage, PID, objects_per_s * time_s);
	add_row(stage, LAYER_PAGES, MEMORY_PYTHON_ARENA, 2, objects_per_s * time_s);
	add_device_row(stage, LAYER_TENSOR, 1, "empty", 20 * RATE * time_s);
	add_gpu(stage, 20 * RATE * time_s, 0);
}

static void tensors_and_few_objects(struct stage *stage, double time_s)
{
	leak_tensors_and_objects(stage, time_s, RATE);
}

static void tensors_and_many_objects(struct stage *stage, double time_s)
{
	leak_tensors_and_objects(stage, time_s, 10 * RATE);
}

TEST(the_few_objects_that_come_with_leaked_tensors_are_no_second_leak)
{
	const struct finding *findings = play(*state, tensors_and_few_objects, 20);

	assert_finding(&findings[0], FINDING_LEAK, LAYER_TENSOR, 1);
	assert_says(findings[0].evidence, "Host memory grows with it");
	assert_int_equal(findings[1].kind, FINDING_OOM_FORECAST);
}

TEST(many_objects_beside_leaked_tensors_are_a_second_leak)
{
	const struct finding *findings = play(*state, tensors_and_many_objects, 20);

	assert_finding(&findings[1], FINDING_LEAK, LAYER_PAGES, 2);
}

static void leak_on_a_gpu_without_memory(struct stage *stage, double time_s)
{
	struct gpu_account *account = add_gpu(stage, GIB + 10 * RATE * time_s, 0);

	add_process(stage, PID, 0);
	account->shares_host_memory = true;
	account->device_total_bytes = account->device_used_bytes = UNKNOWN;
	stage->now->machine =
		(struct machine){16 * GIB, 8 * GIB - 10 * RATE * time_s, UNKNOWN, UNKNOWN, UNKNOWN};
}

TEST(a_gpu_that_shares_the_hosts_memory_is_forecast_against_the_host)
{
	const struct finding *findings = play(*state, leak_on_a_gpu_without_memory, 20);

	assert_count((struct stage *)*state, 2);
	assert_int_equal(findings[1].kind, FINDING_OOM_FORECAST);
	assert_says(findings[1].message, "machine");
	assert_near(findings[1].seconds_to_limit, (8 * GIB - 200 * RATE) / (10 * RATE));
}

static void gpu_cache(struct stage *stage, double time_s)
{
	bool busy = time_s < 30 && fmod(time_s, 2) < 1;

	add_process(stage, PID, 0);
	add_gpu(stage, busy ? 4 * GIB : GIB, busy ? 0 : 3 * GIB)->releasable_bytes =
		time_s < 50 ? 3 * GIB : 0;
}

TEST(a_cache_is_a_finding_once_no_step_uses_it)
{
	play(*state, gpu_cache, 30);
	assert_int_equal(((struct stage *)*state)->kinds_seen, 0);

	const struct finding *cache = play(*state, gpu_cache, 45);

	assert_int_equal(cache->kind, FINDING_GPU_CACHE);
	assert_says(cache->advice, "empty_cache() would help");
	assert_says(play(*state, gpu_cache, 55)->advice, "expandable_segments");
}

static void rising_reserve(struct stage *stage, double time_s, double releasable_share)
{
	double cached_bytes = 10 * RATE * time_s;
	struct gpu_account *account = add_gpu(stage, GIB, cached_bytes);

	add_process(stage, PID, 0);
	account->allocator = "pytorch";
	account->releasable_bytes = (s64)(releasable_share * cached_bytes);
}

static void rising_pinned_segments(struct stage *stage, double time_s)
{
	rising_reserve(stage, time_s, 0);
}

static void rising_free_segments(struct stage *stage, double time_s)
{
	rising_reserve(stage, time_s, 1);
}

TEST(a_reserve_that_cannot_be_given_back_has_a_forecast)
{
	const struct finding *findings = play(*state, rising_pinned_segments, 20);

	assert_count((struct stage *)*state, 2);
	assert_int_equal(findings[0].cause, CAUSE_SPLIT_SEGMENTS);
	assert_int_equal(findings[1].kind, FINDING_OOM_FORECAST);
	assert_near(findings[1].seconds_to_limit, (7 * GIB - 200 * RATE) / (10 * RATE));
}

TEST(a_reserve_that_would_be_given_back_has_none)
{
	play(*state, rising_free_segments, 20);
	assert_int_equal(((struct stage *)*state)->kinds_seen, 1U << FINDING_GPU_CACHE);
}

/* A job with 2 GiB of activations in each step, too busy for its tensors to be followed. */
static struct gpu_account *add_busy_job(struct stage *stage, double floor_bytes)
{
	struct gpu_account *account = add_gpu(stage, floor_bytes + GIB, GIB);

	add_process(stage, PID, 0)->layers[LAYER_TENSOR].mode = MODE_WINDOWED;
	account->tensor_floor_bytes = floor_bytes;
	account->tensor_high_bytes = floor_bytes + 2 * GIB;
	account->step_s = 0.2;
	account->piling_block_bytes = 2 * MIB;
	return account;
}

static void add_survivors(struct stage *stage, u32 line, const char *function, s64 count,
			  double bytes_per_s)
{
	add_device_row(stage, LAYER_TENSOR, line, function, count * 2 * MIB);
	struct row *row = &g_array_index(stage->now->rows, struct row, stage->now->rows->len - 1);

	row->windowed = true;
	row->count = count;
	row->growth_bytes_per_s = bytes_per_s;
}

/* Windows first see nothing, then only activations, then one line, and at last two. */
static void busy_leak(struct stage *stage, double time_s)
{
	add_busy_job(stage, GIB + RATE * time_s);
	if (time_s > 20 && time_s <= 30)
		add_survivors(stage, 1, "activation", 500, 100 * RATE);
	if (time_s > 30)
		add_survivors(stage, 2, "libtorch torch/_dynamo/eval_frame.py", 3,
			      time_s > 40 ? 0.7 * RATE : RATE);
	if (time_s > 40)
		add_survivors(stage, 3, "BFCAllocator::AllocateRaw", 3, 0.3 * RATE);
}

TEST(a_line_is_named_only_if_its_rate_matches_the_floor)
{
	for (int until_s = 20; until_s <= 30; until_s += 10) {
		const struct finding *leak = play(*state, busy_leak, until_s);

		assert_int_equal(leak->kind, FINDING_LEAK);
		assert_null(leak->stack);
		assert_near(leak->growth_bytes_per_s, RATE);
		assert_says(leak->message, "in blocks of 2.00 MiB");
		assert_says(leak->message, "not been found yet");
	}
	const struct finding *leaks = play(*state, busy_leak, 40);

	assert_finding(leaks, FINDING_LEAK, LAYER_TENSOR, 2);
	assert_near(leaks->growth_bytes_per_s, RATE);
	assert_says(leaks->advice, "not known yet");
	leaks = play(*state, busy_leak, 45);
	assert_finding(&leaks[1], FINDING_LEAK, LAYER_TENSOR, 3);
	assert_near(leaks[1].growth_bytes_per_s, 0.3 * RATE);
	assert_null(strstr(leaks[1].advice, "torch"));
}

static void late_slow_leak(struct stage *stage, double time_s)
{
	add_busy_job(stage, GIB + MAX(time_s - 30, 0) * 40 * KIB);
}

TEST(there_is_no_all_clear_while_a_floor_rises)
{
	struct stage *stage = *state;

	play(stage, late_slow_leak, 30);
	assert_false(stage->now->still_watching);
	assert_int_equal(stage->kinds_seen, 0);
	for (int until_s = 37; until_s < 100; until_s++) {
		const struct finding *first = play(stage, late_slow_leak, until_s);

		assert_true(stage->now->still_watching != (first && first->kind == FINDING_LEAK));
	}
	assert_false(stage->now->still_watching);
}

static void long_steps(struct stage *stage, double time_s G_GNUC_UNUSED)
{
	add_busy_job(stage, GIB)->step_s = 8;
}

TEST(a_floor_is_not_called_level_after_two_steps)
{
	struct stage *stage = *state;

	play(stage, long_steps, 20);
	assert_true(stage->now->still_watching);
	play(stage, long_steps, 70);
	assert_false(stage->now->still_watching);
}

#define SLOW_STEP_S 2.0

static void one_step_in_five(struct stage *stage, double time_s)
{
	add_busy_job(stage, GIB + floor(time_s / SLOW_STEP_S / 5) * 256 * KIB)->step_s =
		SLOW_STEP_S;
}

TEST(there_is_no_all_clear_between_the_stairs_of_a_floor)
{
	struct stage *stage = *state;

	for (int until_s = 1; until_s < 200; until_s++) {
		const struct finding *first = play(stage, one_step_in_five, until_s);

		assert_true(stage->now->still_watching != (first && first->kind == FINDING_LEAK));
	}
	assert_false(stage->now->still_watching);
}

static void one_stair(struct stage *stage, double time_s)
{
	add_busy_job(stage, GIB + (time_s > 9) * 100 * MIB)->step_s = SLOW_STEP_S;
}

TEST(a_single_stair_only_delays_the_all_clear)
{
	struct stage *stage = *state;

	play(stage, one_stair, 50);
	assert_false(stage->now->still_watching);
	assert_int_equal(stage->kinds_seen, 0);
}

static void preallocated_pool(struct stage *stage, double time_s G_GNUC_UNUSED)
{
	add_process(stage, PID, 0);
	add_gpu(stage, GIB, 5 * GIB)->allocator = "bfc";
}

TEST(jax_and_tensorflow_get_their_own_advice_on_a_cache)
{
	const struct finding *cache = play(*state, preallocated_pool, 20);

	assert_int_equal(cache->kind, FINDING_GPU_CACHE);
	assert_says(cache->advice, "XLA_PYTHON_CLIENT_PREALLOCATE");
	assert_null(strstr(cache->advice, "torch"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STAGED(gpu_leaks_inside_and_outside_the_framework_are_told_apart),
		STAGED(the_few_objects_that_come_with_leaked_tensors_are_no_second_leak),
		STAGED(many_objects_beside_leaked_tensors_are_a_second_leak),
		STAGED(a_gpu_that_shares_the_hosts_memory_is_forecast_against_the_host),
		STAGED(a_cache_is_a_finding_once_no_step_uses_it),
		STAGED(a_reserve_that_cannot_be_given_back_has_a_forecast),
		STAGED(a_reserve_that_would_be_given_back_has_none),
		STAGED(a_line_is_named_only_if_its_rate_matches_the_floor),
		STAGED(there_is_no_all_clear_while_a_floor_rises),
		STAGED(a_floor_is_not_called_level_after_two_steps),
		STAGED(there_is_no_all_clear_between_the_stairs_of_a_floor),
		STAGED(a_single_stair_only_delays_the_all_clear),
		STAGED(jax_and_tensorflow_get_their_own_advice_on_a_cache),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
