/* Causes, excuses and endings, from made-up samples. */
#include "diagnosis_fixture.h"

static struct process *grow(struct stage *stage, double bytes)
{
	struct process *process = add_process(stage, PID, bytes);

	process->age_when_seen_s = 1000;
	process->seeks_evidence = true;
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 7, bytes);
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 7, bytes);
	return process;
}

static void no_evidence(struct stage *stage, double time_s)
{
	grow(stage, RATE * time_s);
	add_holder(stage, "losses", 100, time_s);
}

TEST(a_verdict_waits_for_evidence_but_not_beyond_20_s_and_claims_no_cause_without_it)
{
	struct stage *stage = *state;

	play(stage, no_evidence, 4);
	assert_int_equal(stage->now->early_growths->len, 1);
	play(stage, no_evidence, 15);
	assert_count(stage, 0);
	assert_true(stage->now->still_watching);
	const struct finding *leak = play(stage, no_evidence, 19.5);

	assert_finding(leak, FINDING_LEAK, LAYER_HEAP, 7);
	assert_int_equal(leak->cause, CAUSE_NONE);
	assert_null(leak->holder);
}

static void container_found_late(struct stage *stage, double time_s)
{
	grow(stage, RATE * time_s);
	if (time_s > 21)
		add_holder(stage, "losses", 0, time_s)->retained_bytes = UNKNOWN;
}

TEST(a_leak_that_was_shown_is_not_withdrawn_to_wait_for_a_census)
{
	for (int second = 20; second < 45; second++) {
		play(*state, container_found_late, second);
		assert_count((struct stage *)*state, 1);
	}
}

/* Temporaries of 30 MiB come and go in a library's own allocator, whose floor rises a little. */
static void creep(struct stage *stage, double time_s, double bytes)
{
	struct process *process = add_process(stage, PID, bytes);

	process->age_when_seen_s = 1000;
	process->seeks_evidence = true;
	add_row(stage, LAYER_PAGES, MEMORY_OWN_MAPPING, 7, bytes);
	add_row(stage, LAYER_PAGES, MEMORY_OWN_MAPPING, 9, time_s == 1 ? 30 * MIB : 0);
}

static void creep_that_ends(struct stage *stage, double time_s)
{
	creep(stage, time_s, 0.5 * MIB * MIN(time_s, 24));
}

static void creep_that_goes_on(struct stage *stage, double time_s)
{
	creep(stage, time_s, 0.25 * MIB * time_s);
}

static void one_large_climb(struct stage *stage, double time_s)
{
	creep(stage, time_s, RATE * MIN(time_s, 10) + 0.25 * MIB * MIN(time_s, 24));
}

static void fast_creep(struct stage *stage, double time_s)
{
	creep(stage, time_s, RATE * time_s);
}

TEST(an_allocator_that_settles_is_no_leak_and_gets_no_all_clear_meanwhile)
{
	struct stage *stage = *state;

	play(stage, creep_that_ends, 24);
	assert_true(stage->now->still_watching);
	play(stage, creep_that_ends, 90);
	assert_false(stage->kinds_seen & 1U << FINDING_LEAK);
}

static void creep_in_the_last_report(struct stage *stage, double time_s)
{
	creep_that_ends(stage, time_s);
	g_array_index(stage->now->processes, struct process, 0).seeks_evidence = false;
}

TEST(nor_is_it_one_when_no_census_will_follow)
{
	struct stage *stage = *state;

	play(stage, creep_in_the_last_report, 24);
	assert_true(stage->now->still_watching);
	assert_false(stage->kinds_seen & 1U << FINDING_LEAK);
}

TEST(nor_is_a_large_rise_that_ends_while_its_verdict_waits)
{
	struct stage *stage = *state;

	play(stage, one_large_climb, 90);
	assert_false(stage->kinds_seen & 1U << FINDING_LEAK);
}

TEST(a_rise_within_the_swings_is_a_leak_if_it_goes_on)
{
	const struct finding *leak = play(*state, creep_that_goes_on, 45);

	assert_finding(leak, FINDING_LEAK, LAYER_PAGES, 7);
}

TEST(a_rise_beyond_the_swings_is_a_leak_within_20_s)
{
	const struct finding *leak = play(*state, fast_creep, 19.5);

	assert_finding(leak, FINDING_LEAK, LAYER_PAGES, 7);
}

static void trickle(struct stage *stage, double time_s)
{
	add_process(stage, PID, 0.1 * MIB * time_s);
	add_row(stage, LAYER_PAGES, MEMORY_PYTHON_ARENA, 7, 0.1 * MIB * time_s);
}

static void trickle_near_a_limit(struct stage *stage, double time_s)
{
	trickle(stage, time_s);
	add_cgroup(stage, GIB - BASE_BYTES - 8 * MIB + 0.1 * MIB * time_s);
}

TEST(a_small_rise_is_a_leak_once_it_has_taken_half_of_the_headroom)
{
	assert_int_equal(play(*state, trickle_near_a_limit, 30)->kind, FINDING_GROWTH);
	assert_int_equal(play(*state, trickle_near_a_limit, 45)->kind, FINDING_LEAK);
}

TEST(a_small_rise_in_python_with_no_cause_is_growth_until_it_is_larger)
{
	struct stage *stage = *state;

	assert_says(play(stage, trickle, 70)->evidence, "or it reaches 8.00 MiB");
	assert_int_equal(stage->kinds_seen, 1U << FINDING_GROWTH);
	assert_finding(play(stage, trickle, 90), FINDING_LEAK, LAYER_PAGES, 7);
}

static void never_emptied(struct stage *stage, double time_s)
{
	grow(stage, RATE * time_s);
	add_holder(stage, "outputs", RATE, time_s)->cleared_at =
		(struct statement){"/app/job.py", "reset", .line = 20};
}

TEST(code_that_could_empty_a_holder_excuses_it_for_two_minutes)
{
	struct stage *stage = *state;

	assert_int_equal(play(stage, never_emptied, 115)->cause, CAUSE_EMPTIED_PERIODICALLY);
	assert_int_equal(stage->kinds_seen, 1U << FINDING_GROWTH);
	const struct finding *leak = play(stage, never_emptied, 125);

	assert_int_equal(leak->kind, FINDING_LEAK);
	assert_int_equal(leak->cause, CAUSE_CONTAINER);
	assert_says(leak->evidence, "job.py:20 could empty it");
	assert_says(leak->advice, "`outputs` grows at job.py:8");
}

static void never_emptied_under_a_limit(struct stage *stage, double time_s)
{
	never_emptied(stage, time_s);
	add_cgroup(stage, RATE * time_s);
}

TEST(or_until_half_of_the_headroom_has_gone)
{
	assert_int_equal(play(*state, never_emptied_under_a_limit, 85)->kind, FINDING_GROWTH);
	assert_int_equal(play(*state, never_emptied_under_a_limit, 95)->kind, FINDING_LEAK);
}

static void fill_up_to(struct stage *stage, double time_s, double full_s)
{
	grow(stage, RATE * MIN(time_s, full_s));
	add_cgroup(stage, RATE * MIN(time_s, full_s));
	if (time_s >= full_s)
		return;
	struct holder *window = add_holder(stage, "window", RATE, time_s);

	window->max_items = (s64)(10 * full_s);
	window->bound_bytes = (s64)(RATE * full_s);
}

static void small_bound(struct stage *stage, double time_s)
{
	fill_up_to(stage, time_s, 60);
}

static void large_bound(struct stage *stage, double time_s)
{
	fill_up_to(stage, time_s, 600);
}

TEST(a_cache_that_fills_is_never_a_leak_and_has_no_forecast)
{
	struct stage *stage = *state;

	assert_near(play(stage, small_bound, 30)->bound_bytes, 60 * RATE);
	play(stage, small_bound, 120);
	assert_int_equal(stage->kinds_seen, 1U << FINDING_GROWTH | 1U << FINDING_PLATEAU);
}

TEST(a_bound_beyond_the_limit_is_a_leak_and_has_a_forecast)
{
	struct stage *stage = *state;

	play(stage, large_bound, 30);
	assert_int_equal(stage->kinds_seen, 1U << FINDING_LEAK | 1U << FINDING_OOM_FORECAST);
}

static void imports_then_leaks(struct stage *stage, double time_s)
{
	double imported_bytes = 3 * RATE * MIN(time_s, 30),
	       leaked_bytes = RATE * MAX(time_s - 30, 0);

	add_process(stage, PID, imported_bytes + leaked_bytes);
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 1, imported_bytes)->stack =
		stack_at(stage, 1, "importlib._bootstrap");
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 7, leaked_bytes);
}

TEST(imports_are_start_up_and_hide_no_leak_that_follows)
{
	struct stage *stage = *state;

	assert_int_equal(play(stage, imports_then_leaks, 29)->cause, CAUSE_START_UP);
	play(stage, imports_then_leaks, 38);
	assert_false(stage->kinds_seen & 1U << FINDING_LEAK);
	assert_finding(play(stage, imports_then_leaks, 45), FINDING_LEAK, LAYER_PAGES, 7);
}

static void imports_for_ever(struct stage *stage, double time_s)
{
	add_process(stage, PID, RATE * time_s)->age_when_seen_s = LONGEST_START_UP_S - 30;
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 1, RATE * time_s)->stack =
		stack_at(stage, 1, "importlib._bootstrap");
}

TEST(start_up_does_not_last_for_ever)
{
	assert_int_equal(play(*state, imports_for_ever, 29)->kind, FINDING_GROWTH);
	assert_int_equal(play(*state, imports_for_ever, 31)->kind, FINDING_LEAK);
}

static void two_lines_one_list(struct stage *stage, double time_s)
{
	add_process(stage, PID, 1.5 * RATE * time_s);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 5, RATE * time_s);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 6, RATE * time_s / 2);
	add_holder(stage, "pairs", 1.5 * RATE, time_s);
}

TEST(lines_that_fill_one_holder_are_one_finding)
{
	struct stage *stage = *state;

	assert_near(play(stage, two_lines_one_list, 20)->growth_bytes_per_s, 1.5 * RATE);
	assert_count(stage, 1);
}

static void leak_beside_a_cache(struct stage *stage, double time_s)
{
	add_process(stage, PID, 3 * RATE * time_s);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 5, RATE * time_s);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 6, 2 * RATE * time_s);
	struct holder *window = add_holder(stage, "window", RATE, time_s);

	window->max_items = 1000;
	window->bound_bytes = (s64)(100 * RATE);
}

TEST(a_cache_that_fills_does_not_excuse_a_leak_beside_it)
{
	const struct finding *findings = play(*state, leak_beside_a_cache, 20);

	assert_finding(&findings[0], FINDING_LEAK, LAYER_HEAP, 6);
	assert_null(findings[0].holder);
	assert_finding(&findings[1], FINDING_GROWTH, LAYER_HEAP, 5);
}

/* The whole has a pause, which delays its verdict but not the cache's. */
static void small_cache_in_a_large_rise(struct stage *stage, double time_s)
{
	double rising_s = MIN(time_s, 5) + MAX(time_s - 9, 0);

	add_process(stage, PID, RATE * rising_s + RATE / 16 * time_s);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 5, RATE / 16 * time_s);
	struct holder *cache = add_holder(stage, "cache", RATE / 16, time_s);

	cache->max_items = 1000;
	cache->bound_bytes = (s64)(10 * RATE);
}

TEST(a_small_cache_is_no_verdict_on_a_large_rise)
{
	struct stage *stage = *state;

	for (int half_s = 0; half_s < 34; half_s++) {
		const struct finding *first =
			play(stage, small_cache_in_a_large_rise, half_s / 2.0);

		assert_true(stage->now->findings->len ? first->kind == FINDING_LEAK
						      : stage->now->still_watching);
	}
}

static void add_census(struct stage *stage, double time_s, enum census_part part)
{
	struct census census = {.pid = PID, .elapsed_s = 3 * floor(time_s / 3)};

	census.part_bytes[part] = (s64)(RATE * census.elapsed_s);
	g_array_append_val(stage->now->censuses, census);
}

static void free_memory_rises(struct stage *stage, double time_s)
{
	add_process(stage, PID, RATE * time_s)->layers[LAYER_HEAP].mode = MODE_WINDOWED;
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 7, RATE * time_s);
	add_census(stage, time_s, PART_FREE);
}

TEST(level_live_bytes_are_the_allocators_doing_and_never_a_leak)
{
	struct stage *stage = *state;

	assert_int_equal(play(stage, free_memory_rises, 40)->cause, CAUSE_ALLOCATOR);
	assert_int_equal(stage->kinds_seen, 1U << FINDING_FRAGMENTATION);
}

static void brief_censuses_see_free_memory(struct stage *stage, double time_s)
{
	struct holder numbers = {PID,
				 .name = "__main__.losses",
				 .type = "list",
				 .item_types = "float",
				 .growth_bytes_per_s = 100,
				 .max_items = UNKNOWN};

	free_memory_rises(stage, time_s);
	g_array_index(stage->now->censuses, struct census, 0).is_brief = true;
	snapshot_add_holder(stage->now, &numbers);
}

TEST(brief_censuses_show_free_memory_and_a_list_of_numbers_does_not_pin_it)
{
	struct stage *stage = *state;
	const struct finding *finding = play(stage, brief_censuses_see_free_memory, 40);

	assert_int_equal(stage->kinds_seen, 1U << FINDING_FRAGMENTATION);
	assert_null(finding->holder);
}

/* The census at 30 s falls inside a step, whose temporaries use all of the free memory. */
static void tcmalloc_keeps_more(struct stage *stage, double time_s)
{
	struct process *process = add_process(stage, PID, RATE * time_s);

	process->layers[LAYER_HEAP].mode = MODE_WINDOWED;
	process->allocator = "tcmalloc";
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 7, RATE * time_s);
	add_census(stage, time_s, time_s >= 30 && time_s < 33 ? PART_VARIABLES : PART_FREE);
}

TEST(one_census_inside_a_step_does_not_make_another_mallocs_free_pages_a_leak)
{
	struct stage *stage = *state;

	assert_says(play(stage, tcmalloc_keeps_more, 50)->advice,
		    "`MallocExtension_ReleaseFreeMemory()`");
	assert_int_equal(stage->kinds_seen, 1U << FINDING_FRAGMENTATION);
}

static void jemalloc_has_holes(struct stage *stage, double time_s)
{
	struct census_owner holes = {.pid = PID,
				     .kind = OWNER_ALLOCATOR,
				     .name = "free between jemalloc's blocks",
				     .type = "jemalloc",
				     .host_bytes = (s64)(RATE * time_s)};

	free_memory_rises(stage, time_s);
	g_array_append_val(stage->now->owners, holes);
}

TEST(no_call_is_advised_for_free_memory_between_blocks)
{
	assert_says(play(*state, jemalloc_has_holes, 40)->advice, "No call returns it");
}

static void lost_blocks_rise(struct stage *stage, double time_s)
{
	grow(stage, RATE * time_s);
	if (time_s >= 21)
		add_census(stage, time_s, PART_UNREFERENCED);
}

TEST(two_censuses_of_python_are_too_few_to_call_memory_lost)
{
	assert_int_equal(play(*state, lost_blocks_rise, 26)->cause, CAUSE_NONE);
	assert_int_equal(play(*state, lost_blocks_rise, 28)->cause, CAUSE_UNREFERENCED);
}

static void leaks_and_ends(struct stage *stage, double time_s)
{
	if (time_s < 32)
		grow(stage, time_s < 30 ? RATE * time_s : 0)->exited = time_s > 31;
	if (time_s < 30)
		add_holder(stage, "kept", RATE, time_s);
}

TEST(a_leak_outlives_the_teardown_of_its_process_for_ten_minutes)
{
	struct stage *stage = *state;

	for (int i = 0; i < 2; i++) {
		const struct finding *leak = play(stage, leaks_and_ends, i ? 600 : 31.5);

		assert_count(stage, 1);
		assert_finding(leak, FINDING_LEAK, LAYER_HEAP, 7);
		assert_true(leak->ended);
		assert_string_equal(leak->holder, "kept");
		assert_near(leak->bytes, 29.5 * RATE);
	}
	play(stage, leaks_and_ends, 640);
	assert_count(stage, 0);
}

static void sockets_fill(struct stage *stage, double time_s)
{
	stage->now->by_container = true;
	add_process(stage, PID, 0);
	add_cgroup(stage, RATE * time_s);
	struct cgroup *cgroup = (void *)stage->now->cgroups->data;

	cgroup->kernel_bytes = cgroup->kernel_part_bytes[KERNEL_SOCKETS] = (s64)(RATE * time_s);
}

TEST(the_kernels_memory_is_named_by_its_kind)
{
	const struct finding *leak = play(*state, sockets_fill, 15);

	assert_int_equal(leak->cause, CAUSE_KERNEL);
	assert_says(leak->message, "of socket buffers, growing");
}

static void kernel_rows_rise(struct stage *stage, double time_s)
{
	add_process(stage, PID, 0);
	add_cgroup(stage, 0);
	((struct cgroup *)(void *)stage->now->cgroups->data)->kernel_bytes = 50 * MIB;
	add_row(stage, LAYER_KERNEL, MEMORY_PLAIN, 4, 0.55 * RATE * time_s);
	add_row(stage, LAYER_KERNEL, MEMORY_PLAIN, 5, 0.45 * RATE * time_s);
}

TEST(kernel_rows_that_no_counter_confirms_are_no_leak)
{
	play(*state, kernel_rows_rise, 60);
	assert_int_equal(((struct stage *)*state)->kinds_seen, 0);
}

static void neighbours_sockets_fill(struct stage *stage, double time_s)
{
	sockets_fill(stage, time_s);
	stage->now->by_container = false;
}

TEST(a_neighbours_kernel_memory_is_traced_but_is_not_the_jobs_leak)
{
	struct stage *stage = *state;

	play(stage, neighbours_sockets_fill, 60);
	assert_int_equal(stage->kinds_seen, 0);
	assert_true(stage->now->wants_kernel_layer);
}

static void kernel_rows_and_counter_rise(struct stage *stage, double time_s)
{
	kernel_rows_rise(stage, time_s);
	((struct cgroup *)(void *)stage->now->cgroups->data)->kernel_bytes +=
		(s64)(3 * RATE * time_s);
}

TEST(in_a_shared_cgroup_a_job_gets_only_its_own_kernel_memory)
{
	const struct finding *leak = play(*state, kernel_rows_and_counter_rise, 20);

	assert_finding(leak, FINDING_LEAK, LAYER_KERNEL, 4);
	assert_near(leak->growth_bytes_per_s, RATE);
	assert_says(leak->message, "from many lines");
}

/* A child starts every 4 s, but the children's pages are measured only every 14 s. */
static void children_pile_up(struct stage *stage, double time_s)
{
	kernel_rows_and_counter_rise(stage, time_s);
	for (int i = 1; i <= 2 + (int)(time_s / 4); i++)
		add_process(stage, PID + i, 0)->resident_bytes =
			i == 1 ? (s64)(floor(time_s / 14) * 14 * 10 * RATE) : 0;
}

TEST(the_page_tables_of_children_that_pile_up_are_no_kernel_leak)
{
	struct stage *stage = *state;

	for (int second = 15; second < 40; second++) {
		play(stage, children_pile_up, second);
		array_for_each(const struct finding, finding, stage->now->findings)
			assert_int_not_equal(finding->cause, CAUSE_KERNEL);
	}
	assert_int_equal(play(stage, children_pile_up, 40)->cause, CAUSE_PROCESSES);
}

static void others_write_to_tmpfs(struct stage *stage, double time_s)
{
	add_process(stage, PID, 0);
	add_cgroup(stage, 0);
	((struct cgroup *)(void *)stage->now->cgroups->data)->shmem_bytes = (s64)(RATE * time_s);
}

TEST(a_process_is_not_blamed_for_files_that_it_was_not_seen_to_write)
{
	struct stage *stage = *state;

	play(stage, others_write_to_tmpfs, 30);
	assert_true(stage->now->wants_sightings);
	assert_false(stage->kinds_seen || stage->now->still_watching);
}

static void hold_in_cgroup(struct stage *stage, double used_bytes, s64 own_bytes)
{
	add_process(stage, PID, used_bytes - BASE_BYTES);
	add_cgroup(stage, used_bytes + (double)own_bytes - BASE_BYTES);
	((struct cgroup *)(void *)stage->now->cgroups->data)->own_bytes = own_bytes;
}

static void nearly_full(struct stage *stage, double time_s)
{
	hold_in_cgroup(stage, time_s < 20 && fmod(time_s, 2) == 1 ? 950 * MIB : 500 * MIB, 0);
}

TEST(a_peak_close_to_a_limit_is_a_finding_until_it_is_long_past)
{
	struct stage *stage = *state;
	const struct finding *near = play(stage, nearly_full, 30);

	assert_int_equal(near->kind, FINDING_NEAR_LIMIT);
	assert_string_equal(near->cgroup, "/job");
	assert_says(near->message, "peaks at 950 MiB, and its limit is 1.00 GiB; only 74.0 MiB");
	play(stage, nearly_full, 90);
	assert_count(stage, 0);
}

static void filled_by_us(struct stage *stage, double time_s G_GNUC_UNUSED)
{
	hold_in_cgroup(stage, 940 * MIB, 42 * MIB);
}

TEST(our_own_memory_brings_no_job_near_its_limit)
{
	play(*state, filled_by_us, 30);
	assert_int_equal(((struct stage *)*state)->kinds_seen, 0);
}

static void leaks_near_its_limit(struct stage *stage, double time_s)
{
	hold_in_cgroup(stage, 930 * MIB + RATE * time_s, 0);
}

TEST(a_job_that_grows_towards_its_limit_has_a_forecast_instead)
{
	play(*state, leaks_near_its_limit, 20);
	assert_int_equal(((struct stage *)*state)->kinds_seen,
			 1U << FINDING_LEAK | 1U << FINDING_OOM_FORECAST);
}

static void one_step_up(struct stage *stage, double time_s)
{
	grow(stage, time_s > 20 ? 500.0 * MIB : 0);
}

TEST(a_gate_passes_one_step_up)
{
	assert_int_equal(gate_of(*state, one_step_up, 60), GATE_LEVEL);
}

TEST(a_gate_fails_growth_that_has_an_excuse)
{
	assert_int_equal(gate_of(*state, large_bound, 30), GATE_GREW);
}

TEST(a_gate_does_not_count_imports_as_time_to_judge)
{
	assert_int_equal(gate_of(*state, imports_then_leaks, 35), GATE_TOO_SHORT);
}

/* A scan finds the pages of an import long after they came. */
static void leak_with_late_import_pages(struct stage *stage, double time_s)
{
	grow(stage, RATE * time_s)->age_when_seen_s = 0;
	add_holder(stage, "kept", RATE, time_s);
	if (time_s > 10)
		add_row(stage, LAYER_PAGES, MEMORY_HEAP, 1, 4 * RATE)->stack =
			stack_at(stage, 1, "importlib._bootstrap");
}

TEST(a_gate_fails_a_leak_that_has_its_verdict_however_late_start_up_seems_to_end)
{
	struct stage *stage = *state;

	assert_int_equal(gate_of(stage, leak_with_late_import_pages, 18), GATE_GREW);
	assert_true(stage->now->start_up_s > 18 - 12);
}

static void lately_weighed_cache(struct stage *stage, double time_s)
{
	grow(stage, RATE * time_s);
	add_holder(stage, "cache", RATE, time_s)->max_items = 1000;
}

TEST(a_length_limit_is_a_bound_before_a_census_has_worked_that_out)
{
	struct stage *stage = *state;

	assert_near(play(stage, lately_weighed_cache, 20)->bound_bytes, 100 * RATE);
	assert_int_equal(stage->kinds_seen, 1U << FINDING_GROWTH);
}

static void list_in_an_arena(struct stage *stage, double time_s)
{
	struct holder *holder = add_holder(stage, "values", RATE, time_s);

	grow(stage, RATE * time_s);
	holder->gained_items = holder->items;
	holder->bound_bytes = 256 * MIB;
}

TEST(an_arena_that_fills_is_no_bound_on_a_list)
{
	struct stage *stage = *state;
	const struct finding *leak = play(stage, list_in_an_arena, 20);

	assert_finding(leak, FINDING_LEAK, LAYER_HEAP, 7);
}

/* The imports are over after 2 s, and no scan sees their pages for a long time. */
static void scanned_late(struct stage *stage, double time_s)
{
	struct frame loader = {.kind = FRAME_PYTHON,
			       .origin = ORIGIN_INTERPRETER,
			       .function = "_find_and_load",
			       .file = "<frozen importlib._bootstrap>"};
	const struct frame *frames[] = {catalog_frame(stage->catalog, &loader),
					stack_at(stage, 7, "import")->frames[1]};

	add_process(stage, PID, 50.0 * MIB * MIN(time_s, 2) + 100 * KIB * time_s);
	add_row(stage, LAYER_PAGES, MEMORY_HEAP, 7, time_s < 15 ? 0 : 100 * MIB)->stack =
		catalog_stack(stage->catalog, frames, 2, false);
}

TEST(a_late_scan_does_not_prolong_start_up)
{
	struct stage *stage = *state;

	play(stage, scanned_late, 20);
	assert_true(stage->now->start_up_s >= 1.5 && stage->now->start_up_s <= 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STAGED(a_verdict_waits_for_evidence_but_not_beyond_20_s_and_claims_no_cause_without_it),
		STAGED(a_leak_that_was_shown_is_not_withdrawn_to_wait_for_a_census),
		STAGED(an_allocator_that_settles_is_no_leak_and_gets_no_all_clear_meanwhile),
		STAGED(nor_is_it_one_when_no_census_will_follow),
		STAGED(nor_is_a_large_rise_that_ends_while_its_verdict_waits),
		STAGED(a_rise_within_the_swings_is_a_leak_if_it_goes_on),
		STAGED(a_rise_beyond_the_swings_is_a_leak_within_20_s),
		STAGED(a_small_rise_is_a_leak_once_it_has_taken_half_of_the_headroom),
		STAGED(a_small_rise_in_python_with_no_cause_is_growth_until_it_is_larger),
		STAGED(code_that_could_empty_a_holder_excuses_it_for_two_minutes),
		STAGED(or_until_half_of_the_headroom_has_gone),
		STAGED(a_cache_that_fills_is_never_a_leak_and_has_no_forecast),
		STAGED(a_length_limit_is_a_bound_before_a_census_has_worked_that_out),
		STAGED(an_arena_that_fills_is_no_bound_on_a_list),
		STAGED(a_bound_beyond_the_limit_is_a_leak_and_has_a_forecast),
		STAGED(imports_are_start_up_and_hide_no_leak_that_follows),
		STAGED(start_up_does_not_last_for_ever),
		STAGED(a_late_scan_does_not_prolong_start_up),
		STAGED(lines_that_fill_one_holder_are_one_finding),
		STAGED(a_cache_that_fills_does_not_excuse_a_leak_beside_it),
		STAGED(brief_censuses_show_free_memory_and_a_list_of_numbers_does_not_pin_it),
		STAGED(level_live_bytes_are_the_allocators_doing_and_never_a_leak),
		STAGED(a_leak_outlives_the_teardown_of_its_process_for_ten_minutes),
		STAGED(the_kernels_memory_is_named_by_its_kind),
		STAGED(kernel_rows_that_no_counter_confirms_are_no_leak),
		STAGED(a_neighbours_kernel_memory_is_traced_but_is_not_the_jobs_leak),
		STAGED(in_a_shared_cgroup_a_job_gets_only_its_own_kernel_memory),
		STAGED(the_page_tables_of_children_that_pile_up_are_no_kernel_leak),
		STAGED(a_process_is_not_blamed_for_files_that_it_was_not_seen_to_write),
		STAGED(a_peak_close_to_a_limit_is_a_finding_until_it_is_long_past),
		STAGED(our_own_memory_brings_no_job_near_its_limit),
		STAGED(a_job_that_grows_towards_its_limit_has_a_forecast_instead),
		STAGED(one_census_inside_a_step_does_not_make_another_mallocs_free_pages_a_leak),
		STAGED(no_call_is_advised_for_free_memory_between_blocks),
		STAGED(two_censuses_of_python_are_too_few_to_call_memory_lost),
		STAGED(a_small_cache_is_no_verdict_on_a_large_rise),
		STAGED(a_gate_passes_one_step_up),
		STAGED(a_gate_fails_growth_that_has_an_excuse),
		STAGED(a_gate_does_not_count_imports_as_time_to_judge),
		STAGED(a_gate_fails_a_leak_that_has_its_verdict_however_late_start_up_seems_to_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
