/* Findings about host memory, from made-up snapshots. */
#include "diagnosis_fixture.h"

static void tensor_leak(struct stage *stage, double time_s)
{
	add_process(stage, PID, RATE * time_s);
	add_row(stage, LAYER_TENSOR, MEMORY_PLAIN, 7, RATE * time_s)->stack =
		stack_at(stage, 7, "torch::autograd::VariableType::mm");
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 7, RATE * time_s);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 8, RATE * time_s / 25);
	add_row(stage, LAYER_MMAP, MEMORY_HEAP, 7, RATE * time_s);
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 7, RATE * time_s);
}

static void late_leak(struct stage *stage, double time_s)
{
	tensor_leak(stage, MAX(time_s - 8, 0));
}

TEST(a_leak_that_starts_after_attach_gets_no_all_clear_on_the_way)
{
	struct stage *stage = *state;

	for (int second = 1; second < 22; second++) {
		play(stage, late_leak, second);
		assert_true(stage->now->still_watching || stage->now->findings->len);
	}
	assert_finding(play(stage, late_leak, 22), FINDING_LEAK, LAYER_TENSOR, 7);
}

TEST(one_leak_in_four_layers_is_one_finding)
{
	struct stage *stage = *state;

	play(stage, tensor_leak, 5);
	assert_true(stage->now->still_watching);
	assert_count(stage, 0);
	assert_near(g_array_index(stage->now->rows, struct row, 0).growth_bytes_per_s, RATE);

	const struct finding *leak = play(stage, tensor_leak, 12);

	assert_false(stage->now->still_watching);
	assert_count(stage, 1);
	assert_finding(leak, FINDING_LEAK, LAYER_TENSOR, 7);
	assert_string_equal(leak->message,
			    "48.0 MiB of tensors from job.py:7, growing by 4.00 MiB/s.");
	assert_says(leak->advice, "not known yet");
}

static void innocent_toucher(struct stage *stage, double time_s)
{
	struct process *process = add_process(stage, PID, RATE * time_s);

	process->layers[LAYER_HEAP].mode = time_s < 5 ? MODE_WINDOWED : MODE_SAMPLED;
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 3, RATE * time_s);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 9, RATE * MAX(time_s - 5, 0));
}

TEST(the_allocator_beats_first_touch_even_if_it_began_later)
{
	for (int time_s = 12; time_s < 30; time_s++) {
		const struct finding *leak = play(*state, innocent_toucher, time_s);

		assert_count((struct stage *)*state, 1);
		assert_finding(leak, FINDING_LEAK, LAYER_HEAP, 9);
		assert_says(leak->evidence, "first touched at job.py:3");
	}
}

static void add_survivors(struct stage *stage, enum layer layer, u32 line, double bytes_per_s)
{
	struct row *row = add_row(stage, layer, MEMORY_PLAIN, line, bytes_per_s / 10);

	row->windowed = true;
	row->growth_bytes_per_s = bytes_per_s;
}

static void windowed_heap(struct stage *stage, double time_s)
{
	add_process(stage, PID, RATE * time_s)->layers[LAYER_HEAP].mode = MODE_WINDOWED;
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 3, RATE * time_s);
	add_survivors(stage, LAYER_HEAP, 9, 40 * RATE);
}

TEST(survivors_of_windows_never_measure)
{
	const struct finding *leak = play(*state, windowed_heap, 20);

	assert_count((struct stage *)*state, 1);
	assert_finding(leak, FINDING_LEAK, LAYER_PAGES, 3);
	assert_near(leak->growth_bytes_per_s, RATE);
}

static void one_sampled_survivor(struct stage *stage, double time_s)
{
	windowed_heap(stage, time_s);
	array_for_each(struct row, row, stage->now->rows)
		if (row->windowed) {
			row->bytes = row->error_bytes = 8 * KIB;
			row->growth_bytes_per_s = RATE;
		}
}

TEST(one_sampled_block_that_survives_a_window_names_no_line)
{
	assert_finding(play(*state, one_sampled_survivor, 20), FINDING_LEAK, LAYER_PAGES, 3);
}

static void windowed_tensors(struct stage *stage, double time_s)
{
	struct process *process = add_process(stage, PID, RATE * time_s);

	process->layers[LAYER_HEAP].mode = process->layers[LAYER_TENSOR].mode = MODE_WINDOWED;
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 3, RATE * time_s * 0.6);
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 4, RATE * time_s * 0.4);
	add_survivors(stage, LAYER_HEAP, 7, RATE);
	add_survivors(stage, LAYER_TENSOR, 9, 1.5 * RATE);
}

TEST(survivors_at_the_same_rate_beat_first_touch)
{
	const struct finding *leak = play(*state, windowed_tensors, 20);

	assert_count((struct stage *)*state, 1);
	assert_finding(leak, FINDING_LEAK, LAYER_PAGES, 9);
	assert_near(leak->growth_bytes_per_s, RATE);
	assert_says(leak->evidence, "first touched at job.py:3");
}

static void two_leaks(struct stage *stage, double time_s)
{
	add_process(stage, PID, 3 * RATE * time_s);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 1, 2 * RATE * time_s);
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 1, 2 * RATE * time_s);
	add_row(stage, LAYER_PAGES, MEMORY_PYTHON_ARENA, 2, RATE * time_s);
}

TEST(two_leaks_are_two_findings_the_faster_first)
{
	const struct finding *leaks = play(*state, two_leaks, 20);

	assert_count((struct stage *)*state, 2);
	assert_finding(&leaks[0], FINDING_LEAK, LAYER_HEAP, 1);
	assert_finding(&leaks[1], FINDING_LEAK, LAYER_PAGES, 2);
}

static void turnover(struct stage *stage, double time_s)
{
	add_process(stage, PID, 0);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 1, RATE * MIN(time_s, 50));
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 1, RATE * MIN(time_s, 50));
	add_device_row(stage, LAYER_TENSOR, 2, "empty", RATE * MIN(time_s, 50));
	add_gpu(stage, GIB, 0);
	add_cgroup(stage, 0);
}

static void file_cache(struct stage *stage, double time_s)
{
	add_process(stage, PID, RATE * time_s)->resident_bytes = BASE_BYTES;
	add_row(stage, LAYER_PAGES, MEMORY_FILE, 1, RATE * time_s);
}

/* Its rows are stale, and no fault tells of the file pages that come. */
static void file_cache_with_no_faults(struct stage *stage, double time_s)
{
	add_process(stage, PID, RATE * time_s)->private_rss_bytes = BASE_BYTES;
}

TEST(file_pages_that_no_probe_saw_are_no_growth)
{
	play(*state, file_cache_with_no_faults, 40);
	assert_int_equal(((struct stage *)*state)->kinds_seen, 0);
}

TEST(turnover_is_no_finding)
{
	play(*state, turnover, 100);
	assert_int_equal(((struct stage *)*state)->kinds_seen, 0);
}

TEST(file_cache_is_no_finding)
{
	play(*state, file_cache, 100);
	assert_int_equal(((struct stage *)*state)->kinds_seen, 0);
}

static void untouched_blocks(struct stage *stage, double time_s)
{
	stage->now->account.committed_bytes = GIB + RATE * time_s;
	stage->now->machine =
		(struct machine){8 * GIB, GIB, 4 * GIB, 3 * GIB + RATE * time_s, UNKNOWN};
	add_process(stage, PID, 0);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 1, RATE * time_s);
	add_row(stage, LAYER_MMAP, MEMORY_HEAP, 1, RATE * time_s);
}

TEST(untouched_blocks_leak_towards_the_commit_limit_only)
{
	const struct finding *findings = play(*state, untouched_blocks, 20);

	assert_count((struct stage *)*state, 2);
	assert_finding(&findings[0], FINDING_LEAK, LAYER_HEAP, 1);
	assert_says(findings[0].evidence, "untouched");
	assert_says(findings[1].message, "commit limit");
	assert_near(findings[1].seconds_to_limit, GIB / RATE - 20);
}

static void many_small_lines(struct stage *stage, double time_s)
{
	add_process(stage, PID, 200 * 4 * KIB * time_s);
	for (u32 line = 1; line <= 200; line++)
		add_row(stage, LAYER_HEAP, MEMORY_PLAIN, line, (line == 77 ? 8 : 4) * KIB * time_s);
}

TEST(growth_spread_over_many_lines_is_still_a_leak)
{
	const struct finding *leak = play(*state, many_small_lines, 20);

	assert_count((struct stage *)*state, 1);
	assert_finding(leak, FINDING_LEAK, LAYER_HEAP, 77);
	assert_says(leak->message, "many lines");
}

static void no_rows(struct stage *stage, double time_s)
{
	stage->now->layers = LAYER_BIT(LAYER_HEAP);
	add_process(stage, PID, RATE * time_s);
}

TEST(growth_that_no_layer_sees_is_reported_without_a_stack)
{
	const struct finding *leak = play(*state, no_rows, 20);

	assert_count((struct stage *)*state, 1);
	assert_int_equal(leak->kind, FINDING_LEAK);
	assert_null(leak->stack);
}

static void holes(struct stage *stage, double time_s)
{
	add_process(stage, PID, RATE * time_s)->trimmable_bytes = RATE * time_s;
	add_row(stage, LAYER_PAGES, MEMORY_HEAP_FREED, 4, RATE * time_s);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 5, RATE * time_s / 100);
}

TEST(holes_and_the_blocks_between_them_are_one_finding)
{
	const struct finding *finding = play(*state, holes, 100);

	assert_int_equal(((struct stage *)*state)->kinds_seen, 1U << FINDING_FRAGMENTATION);
	assert_finding(finding, FINDING_FRAGMENTATION, LAYER_PAGES, 4);
	assert_says(finding->evidence, "would return 400 MiB");
	assert_says(finding->evidence, "job.py:5");
}

static void copying_workers(struct stage *stage, double time_s)
{
	add_process(stage, PID, 0);
	for (pid_t pid = PID + 1; pid <= PID + 3; pid++) {
		add_process(stage, pid, RATE * time_s)->rss_bytes = BASE_BYTES;
		add_row(stage, LAYER_PAGES, MEMORY_COPY_ON_WRITE, 6, RATE * time_s);
	}
}

TEST(copies_in_workers_are_one_finding)
{
	const struct finding *finding = play(*state, copying_workers, 30);

	assert_int_equal(((struct stage *)*state)->kinds_seen, 1U << FINDING_COPY_ON_WRITE);
	assert_count((struct stage *)*state, 1);
	assert_finding(finding, FINDING_COPY_ON_WRITE, LAYER_PAGES, 6);
	assert_int_not_equal(finding->pid, PID);
	assert_near(finding->growth_bytes_per_s, 3 * RATE);
}

/* A worker every two seconds, each of which copies some of its parent. */
static void piling_workers(struct stage *stage, double time_s)
{
	add_process(stage, PID, 0);
	for (pid_t pid = PID + 1; pid <= PID + 1 + time_s / 2; pid++) {
		double copied_bytes = MIN(time_s - 2 * (pid - PID - 1), 2) * RATE;

		add_process(stage, pid, copied_bytes - BASE_BYTES);
		add_row(stage, LAYER_PAGES, MEMORY_COPY_ON_WRITE, 6, copied_bytes);
	}
}

TEST(workers_that_pile_up_are_never_reported_for_their_copies)
{
	assert_int_equal(play(*state, piling_workers, 30)->cause, CAUSE_PROCESSES);
	assert_int_equal(((struct stage *)*state)->kinds_seen, 1U << FINDING_LEAK);
}

static void leaking_workers(struct stage *stage, double time_s)
{
	add_process(stage, PID, 0);
	for (pid_t pid = PID + 1; pid <= PID + 4; pid++) {
		add_process(stage, pid, RATE * time_s)->cgroup = pid == PID + 4 ? "/other" : "/job";
		add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 6, RATE * time_s);
	}
}

TEST(siblings_share_a_finding_within_their_cgroup)
{
	const struct finding *leaks = play(*state, leaking_workers, 20);

	assert_count((struct stage *)*state, 2);
	assert_says(leaks[0].message, "in 3 processes");
	assert_near(leaks[0].growth_bytes_per_s, 3 * RATE);
	assert_string_equal(leaks[1].cgroup, "/other");
}

static void burst(struct stage *stage, double time_s)
{
	double bytes = RATE * MIN(time_s, 20);

	add_process(stage, PID, bytes);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 1, bytes);
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 1, bytes);
	add_cgroup(stage, bytes);
}

TEST(a_leak_gets_a_forecast_and_loses_both_when_it_levels_off)
{
	struct stage *stage = *state;
	const struct finding *findings = play(stage, burst, 20);
	const struct cgroup *cgroup = snapshot_cgroup(stage->now, "/job");

	assert_count(stage, 2);
	assert_finding(&findings[0], FINDING_LEAK, LAYER_HEAP, 1);
	assert_finding(&findings[1], FINDING_OOM_FORECAST, LAYER_HEAP, 1);
	assert_near(findings[1].seconds_to_limit, (GIB - BASE_BYTES) / RATE - 20);
	assert_near(cgroup->seconds_to_limit, findings[1].seconds_to_limit);
	assert_near(cgroup->growth_bytes_per_s, RATE);

	findings = play(stage, burst, 30);
	assert_count(stage, 1);
	assert_finding(findings, FINDING_PLATEAU, LAYER_HEAP, 1);
	assert_near(findings->bytes, 20 * RATE);
	assert_true(snapshot_cgroup(stage->now, "/job")->seconds_to_limit == UNKNOWN);
}

/* Temporaries touched the pages of two buffers first, and a third line leaks. */
static void buffers_beside_a_leak(struct stage *stage, double time_s)
{
	double bytes = time_s > 1 ? 100 * MIB : 0;

	add_process(stage, PID, 3 * bytes + RATE * time_s);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 1, 2 * bytes);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 2, bytes);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 3, RATE * time_s);
	add_row(stage, LAYER_MMAP, MEMORY_HEAP, 4, 3 * bytes);
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 4, 3 * bytes);
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 3, RATE * time_s);
}

TEST(plateaus_are_divided_among_the_lines_of_one_layer)
{
	const struct finding *findings = play(*state, buffers_beside_a_leak, 20);

	assert_count((struct stage *)*state, 3);
	assert_finding(&findings[0], FINDING_LEAK, LAYER_HEAP, 3);
	assert_finding(&findings[1], FINDING_PLATEAU, LAYER_HEAP, 1);
	assert_finding(&findings[2], FINDING_PLATEAU, LAYER_HEAP, 2);
	assert_int_equal(findings[1].bytes + findings[2].bytes, 300 * MIB);
}

static void growing_neighbour(struct stage *stage, double time_s)
{
	stage->now->machine =
		(struct machine){8 * GIB, GIB - RATE * time_s, UNKNOWN, UNKNOWN, UNKNOWN};
	add_process(stage, PID, 0);
	add_cgroup(stage, RATE * time_s);
}

TEST(a_healthy_job_gets_no_forecast)
{
	play(*state, growing_neighbour, 60);
	assert_int_equal(((struct stage *)*state)->kinds_seen, 0);
}

static void unseen_peak(struct stage *stage, double time_s)
{
	add_process(stage, PID, 0);
	if (time_s > 3) {
		add_row(stage, LAYER_PAGES, MEMORY_HEAP, 2, 0)->peak_bytes = 600 * MIB;
		add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 2, 0)->peak_bytes = 600 * MIB;
	}
}

TEST(a_peak_between_samples_is_found)
{
	const struct finding *peak = play(*state, unseen_peak, 20);

	assert_count((struct stage *)*state, 1);
	assert_finding(peak, FINDING_PEAK, LAYER_HEAP, 2);
	assert_int_equal(peak->bytes, 600 * MIB);
}

static void peak_beside_small_objects(struct stage *stage, double time_s)
{
	unseen_peak(stage, time_s);
	g_array_set_size(stage->now->rows, MIN(stage->now->rows->len, 1));
	add_row(stage, LAYER_PAGES, MEMORY_PYTHON_ARENA, 3, MIB);
}

TEST(a_peak_is_of_the_memory_that_went_and_not_of_what_stays)
{
	assert_says(play(*state, peak_beside_small_objects, 20)->message, "600 MiB of heap memory");
}

static void exec_midway(struct stage *stage, double time_s)
{
	add_process(stage, PID, RATE * time_s)->serial = time_s > 20;
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 1, RATE * time_s);
}

TEST(a_new_process_under_an_old_pid_starts_afresh)
{
	play(*state, exec_midway, 20);
	assert_count((struct stage *)*state, 1);
	assert_true(play(*state, exec_midway, 22)->ended);
	assert_count((struct stage *)*state, 1);
}

TEST(history_is_bounded_and_leaves_with_its_process)
{
	struct stage *stage = *state;
	struct groups groups;

	groups_init(&groups);
	for (int sample = 0; sample < 12; sample++) {
		snapshot_unref(stage->now);
		stage->now = snapshot_new();
		stage->now->elapsed_s = sample;
		add_process(stage, PID + sample / 10, 0);
		for (u32 line = 1; sample < 10 && line <= 2 * MAX_TRENDS; line++)
			add_row(stage, LAYER_HEAP, MEMORY_PLAIN, line, line * KIB);
		groups_observe(&groups, stage->now);
		assert_in_range(groups.trend_count, 0, MAX_TRENDS);
		if (sample == 9)
			assert_non_null(((struct group *)groups.by_row->pdata[2 * MAX_TRENDS - 1])
						->parent->trend);
	}
	assert_int_equal(groups.trend_count, 0);
	assert_int_equal(g_hash_table_size(groups.by_key), 0);
	assert_int_equal(g_hash_table_size(groups.subjects), 1);
	groups_clear(&groups);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STAGED(one_sampled_block_that_survives_a_window_names_no_line),
		STAGED(one_leak_in_four_layers_is_one_finding),
		STAGED(a_leak_that_starts_after_attach_gets_no_all_clear_on_the_way),
		STAGED(the_allocator_beats_first_touch_even_if_it_began_later),
		STAGED(survivors_of_windows_never_measure),
		STAGED(survivors_at_the_same_rate_beat_first_touch),
		STAGED(two_leaks_are_two_findings_the_faster_first),
		STAGED(turnover_is_no_finding),
		STAGED(file_pages_that_no_probe_saw_are_no_growth),
		STAGED(file_cache_is_no_finding),
		STAGED(untouched_blocks_leak_towards_the_commit_limit_only),
		STAGED(growth_spread_over_many_lines_is_still_a_leak),
		STAGED(growth_that_no_layer_sees_is_reported_without_a_stack),
		STAGED(holes_and_the_blocks_between_them_are_one_finding),
		STAGED(copies_in_workers_are_one_finding),
		STAGED(workers_that_pile_up_are_never_reported_for_their_copies),
		STAGED(siblings_share_a_finding_within_their_cgroup),
		STAGED(a_leak_gets_a_forecast_and_loses_both_when_it_levels_off),
		STAGED(plateaus_are_divided_among_the_lines_of_one_layer),
		STAGED(a_healthy_job_gets_no_forecast),
		STAGED(a_peak_between_samples_is_found),
		STAGED(a_peak_is_of_the_memory_that_went_and_not_of_what_stays),
		STAGED(a_new_process_under_an_old_pid_starts_afresh),
		STAGED(history_is_bounded_and_leaves_with_its_process),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
