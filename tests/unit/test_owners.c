/* How a rise is divided among owners and lines, from made-up samples. */
#include "diagnosis_fixture.h"

#define MOST_LEAKS 4
#define FIRST_LINE 10

static void add_join(struct stage *stage, const char *variable, u32 line, double bytes)
{
	snapshot_add_owner_line(stage->now,
				&(struct owner_line){PID, variable, PART_VARIABLES, LAYER_HEAP,
						     .stack = stack_at(stage, line, "heap"),
						     .bytes = (s64)bytes});
}

/* A job with a few leaks, each of which has its own list and its own line. */
static struct {
	u32 count;
	double bytes_per_s[MOST_LEAKS];
	double census_error[MOST_LEAKS]; /* a factor */
	double windowed_from_s, swing_bytes;
	GRand *random;
} job;

static const char *const names[MOST_LEAKS] = {"a", "b", "c", "d"};

static double job_rate(void)
{
	double bytes_per_s = 0;

	for (u32 i = 0; i < job.count; i++)
		bytes_per_s += job.bytes_per_s[i];
	return bytes_per_s;
}

/* A temporary at line 1 touches all the pages first, and one statement fills all the lists. */
static void some_leaks(struct stage *stage, double time_s)
{
	double bytes = job_rate() * time_s + job.swing_bytes * g_rand_double(job.random);
	bool is_windowed = time_s >= job.windowed_from_s;

	add_process(stage, PID, bytes)->layers[LAYER_HEAP].mode =
		is_windowed ? MODE_WINDOWED : MODE_EXACT;
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 1, bytes);
	for (u32 i = 0; i < job.count; i++) {
		if (!is_windowed)
			add_row(stage, LAYER_HEAP, MEMORY_PLAIN, FIRST_LINE + i,
				job.bytes_per_s[i] * time_s);
		add_holder(stage, names[i], job.bytes_per_s[i] * job.census_error[i], time_s);
		add_join(stage, names[i], FIRST_LINE + i, job.bytes_per_s[i]);
	}
}

static void check_report(const struct stage *stage)
{
	double bytes = 0, bytes_per_s = 0;

	assert_count(stage, job.count);
	array_for_each(const struct finding, finding, stage->now->findings) {
		assert_int_equal(finding->kind, FINDING_LEAK);
		assert_string_equal(finding->holder,
				    names[finding->stack->lead->line - FIRST_LINE]);
		bytes += (double)finding->bytes;
		bytes_per_s += finding->growth_bytes_per_s;
	}
	assert_in_range(100 * bytes_per_s / job_rate(), 80, 110);
	assert_in_range(100 * bytes / (job_rate() * stage->now->elapsed_s), 80, 110);
}

TEST(findings_sum_to_the_rise_and_keep_their_holders_and_lines_in_any_mode)
{
	for (u32 seed = 0; seed < 60; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);

		job.random = random;
		job.count = g_rand_int_range(random, 1, MOST_LEAKS + 1);
		for (u32 i = 0; i < job.count; i++) {
			job.bytes_per_s[i] =
				RATE * (seed % 2 ? 1 : g_rand_double_range(random, 1, 2));
			job.census_error[i] = g_rand_double_range(random, 0.85, 1.15);
		}
		job.windowed_from_s = g_rand_double_range(random, 0, 80);
		job.swing_bytes = g_rand_double_range(random, 0, RATE);
		stage_open(state);
		for (int second = 14; second < 60; second++) {
			play(*state, some_leaks, second);
			check_report(*state);
		}
		stage_close(state);
	}
}

static void two_lists_one_line(struct stage *stage, double time_s)
{
	add_process(stage, PID, 2 * RATE * time_s);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 5, 2 * RATE * time_s);
	for (u32 i = 0; i < 2; i++) {
		add_holder(stage, names[i], RATE, time_s);
		add_join(stage, names[i], 5, RATE);
	}
}

TEST(two_lists_behind_one_line_are_one_finding_that_names_both)
{
	const struct finding *leak = play(*state, two_lists_one_line, 20);

	assert_count((struct stage *)*state, 1);
	assert_near(leak->growth_bytes_per_s, 2 * RATE);
	assert_says(leak->evidence, "that `a` holds");
	assert_says(leak->evidence, "The same statement fills `b`.");
}

/* Line 1 makes each item's small record, and line 2 touches its shared memory. */
static void items_in_shared_memory(struct stage *stage, double time_s)
{
	add_process(stage, PID, 1.05 * RATE * time_s);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 1, 0.05 * RATE * time_s);
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 1, 0.05 * RATE * time_s);
	add_row(stage, LAYER_PAGES, MEMORY_SHARED, 2, RATE * time_s);
	add_holder(stage, "a", 1.05 * RATE, time_s);
	add_join(stage, "a", 1, 0.05 * RATE * time_s);
}

TEST(a_holders_kind_of_memory_is_that_of_most_of_its_bytes)
{
	const struct finding *leak = play(*state, items_in_shared_memory, 20);

	assert_count((struct stage *)*state, 1);
	assert_says(leak->message, "of shared memory");
}

/* The tensors of line 1 lie in a library's arena, where the census cannot find them by address. */
static void tensors_with_native_records(struct stage *stage, double time_s)
{
	add_process(stage, PID, RATE * time_s);
	add_row(stage, LAYER_TENSOR, MEMORY_PLAIN, 1, RATE * time_s);
	add_holder(stage, "a", RATE, time_s);
	snapshot_add_owner_line(stage->now,
				&(struct owner_line){PID, NULL, PART_NATIVE, LAYER_HEAP,
						     .stack = stack_at(stage, 1, "heap"),
						     .bytes = 8 * KIB});
}

TEST(the_owner_of_a_lines_records_does_not_speak_for_its_tensors)
{
	const struct finding *leak = play(*state, tensors_with_native_records, 20);

	assert_finding(leak, FINDING_LEAK, LAYER_TENSOR, 1);
	assert_string_equal(leak->holder, "a");
}

static void leak_beside_gradients(struct stage *stage, double time_s)
{
	add_process(stage, PID, RATE * time_s);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 1, RATE * time_s);
	add_holder(stage, "a", RATE, time_s);
	add_holder(stage, "model", 90 * RATE, time_s);
	snapshot_holder(stage->now, PID, "model")->gained_items = 0;
	snapshot_holder(stage->now, PID, "model")->kept_at = (struct statement){0};
}

TEST(a_variable_that_gains_far_faster_than_the_whole_is_no_holder)
{
	assert_string_equal(play(*state, leak_beside_gradients, 20)->holder, "a");
	assert_count((struct stage *)*state, 1);
}

/*
 * Censuses have twice found a local variable larger than before, since each fell later in a step.
 * The list's own rate was measured too low, which leaves room for that variable.
 */
static void leak_beside_activations(struct stage *stage, double time_s, double local_bytes)
{
	add_process(stage, PID, 0);
	struct gpu_account *gpu = add_gpu(stage, GIB + RATE * time_s, 0);
	struct holder *holder = add_holder(stage, "logits", 0, time_s);

	gpu->tensor_floor_bytes = gpu->tensor_bytes;
	gpu->tensor_high_bytes = gpu->tensor_bytes + 100 * MIB;
	holder->device_growth_bytes_per_s = 0.45 * RATE;
	holder = add_holder(stage, "forward.<locals>.query", 0, time_s);
	holder->device_growth_bytes_per_s = 0.55 * RATE;
	holder->gained_items = 0;
	holder->gained_bytes = (s64)local_bytes;
	holder->route = ROUTE_GRAPH;
	holder->kept_at = (struct statement){0};
}

static void activations_within_a_step(struct stage *stage, double time_s)
{
	leak_beside_activations(stage, time_s, 60 * MIB);
}

static void activations_beyond_a_step(struct stage *stage, double time_s)
{
	leak_beside_activations(stage, time_s, 150 * MIB);
}

TEST(a_variable_is_a_second_leak_only_once_it_has_gained_more_than_a_step_frees)
{
	struct stage *stage = *state;
	const struct finding *findings = play(stage, activations_within_a_step, 20);

	assert_string_equal(findings[0].holder, "logits");
	assert_near(findings[0].growth_bytes_per_s, RATE);
	assert_int_equal(findings[1].kind, FINDING_OOM_FORECAST);
	findings = play(stage, activations_beyond_a_step, 21);
	assert_int_equal(findings[0].cause, CAUSE_AUTOGRAD_GRAPH);
	assert_string_equal(findings[1].holder, "logits");
}

static void small_holder_beside_a_leak(struct stage *stage, double time_s)
{
	add_process(stage, PID, RATE * time_s);
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 1, RATE * time_s * 0.85);
	add_row(stage, LAYER_PAGES, MEMORY_PYTHON_ARENA, 2, RATE * time_s * 0.15);
	add_holder(stage, "a", 0.15 * RATE, time_s);
}

TEST(a_holder_with_a_small_part_of_a_rise_is_not_given_all_of_it)
{
	const struct finding *leaks = play(*state, small_holder_beside_a_leak, 20);

	assert_count((struct stage *)*state, 2);
	assert_null(leaks[0].holder);
	assert_near(leaks[0].growth_bytes_per_s, 0.85 * RATE);
	assert_string_equal(leaks[1].holder, "a");
}

/* A list of caches gains no items. It seems to grow, since the caches share their values. */
static void cache_in_a_list(struct stage *stage, double time_s)
{
	add_process(stage, PID, RATE * time_s);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 1, RATE * time_s);
	add_holder(stage, "CACHES[3].cache", 0.4 * RATE, time_s)->max_items = 1000;
	struct holder *list = add_holder(stage, "CACHES", 0.6 * RATE, time_s);

	list->gained_items = 0;
	list->gained_bytes = list->retained_bytes;
	list->kept_at = (struct statement){0};
}

TEST(a_container_that_gains_no_items_leaves_the_growth_to_the_one_inside_it)
{
	const struct finding *growth = play(*state, cache_in_a_list, 20);

	assert_count((struct stage *)*state, 1);
	assert_string_equal(growth->holder, "CACHES[3].cache");
	assert_int_equal(growth->cause, CAUSE_BOUNDED);
	assert_near(growth->growth_bytes_per_s, RATE);
}

/* Two censuses saw a buffer that code empties every 4 s, first low and then high. */
static void leak_beside_a_buffer(struct stage *stage, double time_s)
{
	double buffer_bytes = 10 * MIB * fmod(time_s, 4);

	add_process(stage, PID, RATE * time_s + buffer_bytes);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 1, RATE * time_s);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 2, buffer_bytes);
	add_holder(stage, "a", 0.7 * RATE, time_s);
	struct holder *buffer = add_holder(stage, "pending", RATE, time_s);

	buffer->retained_bytes = 25 * MIB;
	buffer->kept_at.line = 2;
	buffer->cleared_at = buffer->kept_at;
}

TEST(a_buffer_that_is_seen_to_empty_is_no_second_finding)
{
	assert_string_equal(play(*state, leak_beside_a_buffer, 60)->holder, "a");
	array_for_each(const struct finding, finding, ((struct stage *)*state)->now->findings)
		assert_int_not_equal(g_strcmp0(finding->holder, "pending"), 0);
}

static void tensors_from_three_lines(struct stage *stage, double time_s)
{
	add_process(stage, PID, 0);
	add_gpu(stage, GIB + 3 * RATE * time_s, 0);
	for (u32 line = 1; line <= 3; line++)
		add_device_row(stage, LAYER_TENSOR, line, "libtorch", RATE * time_s);
}

TEST(tensors_from_several_lines_are_one_finding_while_no_owner_is_known)
{
	const struct finding *findings = play(*state, tensors_from_three_lines, 20);

	assert_near(findings[0].growth_bytes_per_s, 3 * RATE);
	assert_int_equal(findings[1].kind, FINDING_OOM_FORECAST);
}

/* The heap is in windows that catch nothing, so only the pages have a line. */
static void touched_by_a_temporary(struct stage *stage, double time_s)
{
	add_process(stage, PID, RATE * time_s)->seeks_evidence = true;
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 1, RATE * time_s);
	add_holder(stage, "a", RATE, time_s)->gained_items = (s64)(10 * time_s);
}

TEST(first_touch_is_no_holders_line_while_a_census_may_yet_find_its_addresses)
{
	const struct finding *leak = play(*state, touched_by_a_temporary, 20);

	assert_null(leak->stack);
	assert_says(leak->message, "kept at job.py:8");
	assert_int_equal(play(*state, touched_by_a_temporary, 50)->stack->lead->line, 1);
}

/* What the one census so far has found the blocks of two lines in. */
static struct owner_line found_in;
static s64 retained_bytes;

static void one_census(struct stage *stage, double time_s)
{
	add_process(stage, PID, 0);
	add_gpu(stage, GIB + 2 * RATE * time_s, 0);
	for (u32 line = 1; line <= 2; line++) {
		add_device_row(stage, LAYER_TENSOR, line, "empty", RATE * time_s);
		found_in.stack = stack_at(stage, line, "empty");
		snapshot_add_owner_line(stage->now, &found_in);
	}
	if (found_in.variable)
		snapshot_add_holder(stage->now,
				    &(struct holder){PID, found_in.variable, "Tensor",
						     .max_items = UNKNOWN,
						     .retained_device_bytes = retained_bytes,
						     .is_tentative = true, .route = ROUTE_GRAPH});
}

static void one_census_of_a_temporary(struct stage *stage, double time_s)
{
	one_census(stage, time_s);
	g_array_index(stage->now->holders, struct holder, 0).cleared_at =
		(struct statement){"/app/job.py", "main", .line = 20};
}

TEST(an_assignment_excuses_no_holder_that_was_never_seen_to_fill)
{
	retained_bytes = 2 * MIB;
	found_in = (struct owner_line){
		PID, "loss", PART_VARIABLES, LAYER_TENSOR, .on_device = true, .bytes = MIB};
	assert_int_equal(play(*state, one_census_of_a_temporary, 20)->kind, FINDING_LEAK);
}

TEST(the_addresses_in_one_census_give_one_finding_with_its_cause)
{
	static const struct {
		const char *variable;
		enum census_part part;
		enum cause_kind cause;
	} cases[] = {
		{"hidden", PART_VARIABLES, CAUSE_AUTOGRAD_GRAPH},
		{NULL, PART_DEVICE_GARBAGE, CAUSE_UNCOLLECTED_CYCLES},
		{NULL, PART_UNREFERENCED, CAUSE_UNREFERENCED},
	};

	retained_bytes = 2 * MIB;
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		found_in = (struct owner_line){PID,          cases[i].variable, cases[i].part,
					       LAYER_TENSOR, .on_device = true, .bytes = MIB};
		stage_open(state);
		const struct finding *leak = play(*state, one_census, 20);

		array_for_each(const struct finding, other, ((struct stage *)*state)->now->findings)
			assert_true(other == leak || other->kind == FINDING_OOM_FORECAST);
		assert_int_equal(leak->cause, cases[i].cause);
		assert_int_equal(g_strcmp0(leak->holder, cases[i].variable), 0);
		assert_near(leak->growth_bytes_per_s, 2 * RATE);
		assert_says(leak->evidence, "The census found this line's recent allocations");
		stage_close(state);
	}
}

TEST(a_variable_that_alone_keeps_nothing_is_not_named_by_addresses)
{
	retained_bytes = 0;
	found_in = (struct owner_line){PID,          "output",          PART_VARIABLES,
				       LAYER_TENSOR, .on_device = true, .bytes = MIB};
	const struct finding *leak = play(*state, one_census, 20);

	assert_null(leak->holder);
	assert_int_equal(leak->cause, CAUSE_NONE);
}

static void rise_with_wavering_lines(struct stage *stage, double time_s)
{
	double moving_bytes = RATE * time_s * fmod(time_s, 7) / 7;

	add_process(stage, PID, RATE * time_s);
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 1, moving_bytes);
	add_row(stage, LAYER_PAGES, MEMORY_HEAP_FREED, 1, RATE * time_s - moving_bytes);
}

TEST(a_total_that_rises_is_a_finding_though_none_of_its_rows_has_a_verdict)
{
	for (int second = 13; second < 60; second++) {
		const struct finding *first = play(*state, rise_with_wavering_lines, second);

		assert_in_range(first->kind, FINDING_LEAK, FINDING_FRAGMENTATION);
		assert_near(first->growth_bytes_per_s, RATE);
	}
}

static void kept_graphs(struct stage *stage, double time_s)
{
	add_process(stage, PID, 0);
	add_device_row(stage, LAYER_TENSOR, 1, "empty", RATE * time_s / 30);
	add_gpu(stage, GIB + RATE * time_s, 0);
}

TEST(a_leak_on_a_gpu_has_the_rate_of_the_floor_and_not_of_one_line)
{
	assert_near(play(*state, kept_graphs, 30)->growth_bytes_per_s, RATE);
}

static void long_rise_that_stops(struct stage *stage, double time_s)
{
	double bytes = RATE * MIN(time_s, 240);

	add_process(stage, PID, bytes);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 1, bytes);
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 2, bytes);
	/* A small sampled row gains in rare steps, so its own verdict lasts much longer. */
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 3, MIB * floor(MIN(time_s, 240) / 30) / 2);
}

TEST(a_long_rise_is_over_within_20_s_of_its_end)
{
	struct stage *stage = *state;

	assert_finding(play(stage, long_rise_that_stops, 240), FINDING_LEAK, LAYER_HEAP, 1);
	play(stage, long_rise_that_stops, 260);
	stage->kinds_seen = 0;
	assert_finding(play(stage, long_rise_that_stops, 400), FINDING_PLATEAU, LAYER_HEAP, 1);
	assert_int_equal(stage->kinds_seen, 1U << FINDING_PLATEAU);
}

/* Its pace is uneven and low, as on a busy machine, so no verdict comes for a long time. */
static void leak_in_bursts(struct stage *stage, double time_s)
{
	double bytes = MIB * MIN(time_s, 2) + 40.0 * KIB * time_s;

	add_process(stage, PID, bytes);
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 2, bytes);
}

TEST(there_is_no_all_clear_while_a_floor_gains_however_unevenly)
{
	struct stage *stage = *state;

	while (!play(stage, leak_in_bursts, stage->time_s) || !stage->now->findings->len) {
		assert_true(stage->now->still_watching);
		assert_in_range(stage->time_s, 0, 60);
	}
	assert_finding(play(stage, leak_in_bursts, 60), FINDING_GROWTH, LAYER_PAGES, 2);
}

/* A starved job takes so long over each temporary that seconds pass without a trough. */
static void leak_under_slow_temporaries(struct stage *stage, double time_s)
{
	static double next_s, kept_bytes;

	if (time_s == 0)
		next_s = kept_bytes = 0;
	if (time_s >= next_s) {
		next_s = time_s + g_rand_double_range(job.random, 2, 7);
		kept_bytes += 4 * MIB;
	}
	add_process(stage, PID, kept_bytes + (next_s - time_s > 1 ? 100.0 * MIB : 0));
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 1, kept_bytes);
}

TEST(a_missed_trough_is_no_reason_for_an_all_clear)
{
	for (u32 seed = 0; seed < 100; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);

		job.random = random;
		stage_open(state);
		for (struct stage *stage = *state; stage->time_s < 40;) {
			play(stage, leak_under_slow_temporaries, stage->time_s);
			assert_true(stage->now->still_watching || stage->now->findings->len);
		}
		stage_close(state);
	}
}

/* The faults of its first pages went unseen, so those have no stack. */
static void leak_after_unseen_faults(struct stage *stage, double time_s)
{
	double unseen_bytes = 4.0 * MIB * MIN(time_s, 3), seen_bytes = 40.0 * KIB * time_s;

	add_process(stage, PID, unseen_bytes + seen_bytes);
	add_row(stage, LAYER_PAGES, MEMORY_OWN_MAPPING, 1, unseen_bytes)->stack =
		catalog_stack(stage->catalog, NULL, 0, false);
	add_row(stage, LAYER_PAGES, MEMORY_OWN_MAPPING, 2, seen_bytes);
}

TEST(pages_with_no_stack_are_no_plateau_while_the_total_rises)
{
	play(*state, leak_after_unseen_faults, 30);
	assert_false(((struct stage *)*state)->kinds_seen & 1U << FINDING_PLATEAU);
}

static void one_child_fills_its_parent(struct stage *stage, double time_s)
{
	static const char *const paths[] = {"/pod/level", "/pod/leaking", "/pod/idle"};

	stage->now->by_container = true;
	for (u32 i = 0; i < G_N_ELEMENTS(paths); i++) {
		double bytes = i == 1 ? RATE * time_s : 0;

		add_process(stage, PID + (pid_t)i, bytes)->cgroup = paths[i];
		add_cgroup(stage, RATE * time_s);
		struct cgroup *cgroup = &g_array_index(stage->now->cgroups, struct cgroup, i);

		cgroup->path = paths[i];
		cgroup->unreclaimable_bytes = (s64)bytes;
		cgroup->limit_levels = 1;
	}
}

TEST(a_shared_limit_has_one_forecast_which_names_the_parent_and_who_fills_it)
{
	const struct finding *findings = play(*state, one_child_fills_its_parent, 30);

	assert_count((struct stage *)*state, 2);
	assert_int_equal(findings[1].kind, FINDING_OOM_FORECAST);
	assert_says(findings[1].message, "/pod, which /pod/leaking is filling, reaches its limit");
}

static void imports_as_it_ends(struct stage *stage, double time_s)
{
	double bytes = time_s > 30 ? 8.0 * MIB : 0;

	add_process(stage, PID, bytes);
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 1, bytes)->stack =
		stack_at(stage, 1, "importlib._bootstrap");
}

TEST(a_gate_judges_the_time_before_an_import_at_the_end)
{
	assert_int_equal(gate_of(*state, imports_as_it_ends, 32), GATE_LEVEL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STAGED(an_assignment_excuses_no_holder_that_was_never_seen_to_fill),
		cmocka_unit_test(
			findings_sum_to_the_rise_and_keep_their_holders_and_lines_in_any_mode),
		STAGED(two_lists_behind_one_line_are_one_finding_that_names_both),
		STAGED(a_holders_kind_of_memory_is_that_of_most_of_its_bytes),
		cmocka_unit_test(the_addresses_in_one_census_give_one_finding_with_its_cause),
		STAGED(the_owner_of_a_lines_records_does_not_speak_for_its_tensors),
		STAGED(a_variable_that_alone_keeps_nothing_is_not_named_by_addresses),
		STAGED(first_touch_is_no_holders_line_while_a_census_may_yet_find_its_addresses),
		STAGED(a_variable_is_a_second_leak_only_once_it_has_gained_more_than_a_step_frees),
		STAGED(a_holder_with_a_small_part_of_a_rise_is_not_given_all_of_it),
		STAGED(tensors_from_several_lines_are_one_finding_while_no_owner_is_known),
		STAGED(a_container_that_gains_no_items_leaves_the_growth_to_the_one_inside_it),
		STAGED(a_buffer_that_is_seen_to_empty_is_no_second_finding),
		STAGED(a_variable_that_gains_far_faster_than_the_whole_is_no_holder),
		STAGED(a_total_that_rises_is_a_finding_though_none_of_its_rows_has_a_verdict),
		STAGED(a_leak_on_a_gpu_has_the_rate_of_the_floor_and_not_of_one_line),
		STAGED(a_long_rise_is_over_within_20_s_of_its_end),
		STAGED(there_is_no_all_clear_while_a_floor_gains_however_unevenly),
		STAGED(pages_with_no_stack_are_no_plateau_while_the_total_rises),
		cmocka_unit_test(a_missed_trough_is_no_reason_for_an_all_clear),
		STAGED(a_shared_limit_has_one_forecast_which_names_the_parent_and_who_fills_it),
		STAGED(a_gate_judges_the_time_before_an_import_at_the_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
