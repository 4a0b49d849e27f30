/* The budget's policy, against a simulated process and a simulated clock. */
#include "probe/budget.h"
#include "probe/process_tree_budget.h"
#include "unit.h"

/* What a source would cost, as a multiple of the time that the job itself takes. */
struct demand {
	double traps, stacks;
};

struct simulation {
	struct budget budget;
	struct demand demands[SOURCE_COUNT];
	u64 now_ns, detach_ns;
	u64 attached_until_ns[SOURCE_COUNT];
	double cost_ns;
};

static struct simulation start(double max_overhead_pct)
{
	struct simulation simulation = {.now_ns = 1, .detach_ns = NS_PER_MS};

	g_random_set_seed(5);
	budget_start(&simulation.budget, max_overhead_pct, simulation.now_ns);
	return simulation;
}

static struct charge demand_of(struct simulation *simulation, enum source source)
{
	const struct source_budget *state = &simulation->budget.sources[source];
	const struct demand *demand = &simulation->demands[source];
	int thinning = source == SOURCE_PAGES  ? MAX(state->interval_shift - CHUNK_BITS, 0)
		       : state->interval_shift ? 6
					       : 0;

	enum level level = state->level;

	if (level != LEVEL_OFF)
		simulation->attached_until_ns[source] = simulation->now_ns + simulation->detach_ns;
	if (simulation->now_ns >= simulation->attached_until_ns[source])
		return (struct charge){0};
	return (struct charge){.trap_ns = demand->traps,
			       .work_ns = demand->stacks / (1 << thinning),
			       .counting = level != LEVEL_OFF,
			       .closing = level == LEVEL_OFF};
}

/* Returns the slowdown over that time, in percent. */
static double run(struct simulation *simulation, double seconds)
{
	double cost_before_ns = simulation->cost_ns, span_ns = seconds * NS_PER_S;

	for (u64 end_ns = simulation->now_ns + (u64)span_ns; simulation->now_ns < end_ns;) {
		u64 tick_ns = CLAMP(MIN(budget_slack_ns(&simulation->budget),
					budget_hook_slack_ns(&simulation->budget)) /
					    2,
				    NS_PER_MS / 2, 50 * NS_PER_MS);
		struct charge charges[SOURCE_COUNT];
		double stretch = 1;

		for (int source = 0; source < SOURCE_COUNT; source++) {
			charges[source] = demand_of(simulation, source);
			stretch += charges[source].trap_ns + charges[source].work_ns;
			tick_ns = charges[source].closing ? NS_PER_MS / 2 : tick_ns;
		}
		for (int source = 0; source < SOURCE_COUNT; source++) {
			charges[source].trap_ns *= (double)tick_ns / stretch;
			charges[source].work_ns *= (double)tick_ns / stretch;
			simulation->cost_ns += charges[source].trap_ns + charges[source].work_ns;
		}
		budget_step(&simulation->budget, charges, simulation->now_ns += tick_ns);
	}
	return 100 * (span_ns / (span_ns - (simulation->cost_ns - cost_before_ns)) - 1);
}

static enum level level_of(const struct simulation *simulation, enum source source)
{
	return simulation->budget.sources[source].level;
}

TEST(any_demand_stays_within_the_budget_from_the_first_second)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(6);

	for (int trial = 0; trial < 200; trial++) {
		double budget_pct = trial % 2 ? 5 : 1;
		struct simulation simulation = start(budget_pct);

		for (int source = 0; source < BLOCK_SOURCE_COUNT; source++) {
			double traps = 200.0 / (1 << g_rand_int_range(random, 0, 22));

			simulation.demands[source] =
				(struct demand){traps, traps * g_rand_double_range(random, 0, 4)};
		}
		simulation.demands[SOURCE_PAGES] =
			(struct demand){0.2 / (1 << g_rand_int_range(random, 0, 9)),
					g_rand_double_range(random, 0, 0.2)};
		simulation.demands[SOURCE_MAPPINGS].traps =
			0.4 / (1 << g_rand_int_range(random, 0, 9));
		/* A real job loses half as much again as it is billed. */
		assert_true(1.5 * run(&simulation, 1) <= budget_pct);
		assert_true(1.5 * run(&simulation, 30) <= budget_pct);
	}
}

/* The dearest first second is that of a job which only just uses up its credit. */
TEST(the_first_credit_does_not_add_to_the_first_second)
{
	for (int traps = 1; traps <= 60; traps++) {
		for (int faults = 0; faults <= 20; faults++) {
			struct simulation simulation = start(5);

			simulation.demands[SOURCE_HEAP].traps = traps / 1000.0;
			simulation.demands[SOURCE_PAGES].traps = faults / 1000.0;
			assert_true(1.5 * run(&simulation, 1) <= 5);
		}
	}
}

TEST(a_new_jobs_first_steps_are_exact_until_one_is_traced_or_their_credit_is_spent)
{
	for (int is_traced = 0; is_traced <= 1; is_traced++) {
		struct simulation job = start(5);

		budget_expect_first_steps(&job.budget);
		job.demands[SOURCE_DEVICE_TENSORS] = (struct demand){0.05, 0.15};
		run(&job, 1);
		assert_int_equal(level_of(&job, SOURCE_DEVICE_TENSORS), LEVEL_EXACT);
		job.budget.sources[SOURCE_DEVICE_TENSORS].aim.has_seen_steps = is_traced;
		run(&job, 0.3);
		assert_int_equal(level_of(&job, SOURCE_DEVICE_TENSORS) == LEVEL_EXACT, !is_traced);
		assert_true(1.5 * run(&job, 58) <= 5);
		assert_int_not_equal(level_of(&job, SOURCE_DEVICE_TENSORS), LEVEL_EXACT);
	}
}

TEST(a_hook_is_given_up_alone_and_only_if_its_events_go_on)
{
	for (enum source hook = SOURCE_PAGES; hook <= SOURCE_MAPPINGS; hook++) {
		struct simulation job = start(5);

		job.demands[SOURCE_HEAP] = (struct demand){0.001, 0.003};
		run(&job, 15);
		job.demands[hook].traps = 0.1;
		run(&job, 1);
		assert_int_equal(level_of(&job, hook), LEVEL_EXACT);
		run(&job, 3);
		for (enum source source = 0; source < SOURCE_COUNT; source++)
			assert_int_equal(level_of(&job, source) != LEVEL_EXACT, source == hook);
		job.demands[hook].traps = 0.001;
		run(&job, 10);
		assert_false(level_is_windowed(level_of(&job, hook)));
	}
}

TEST(it_steps_down_no_further_than_it_must)
{
	struct simulation cheap = start(5), deep = start(5), hot = start(5);

	cheap.demands[SOURCE_HEAP] = (struct demand){0.005, 0.015};
	deep.demands[SOURCE_HEAP] = (struct demand){0.015, 0.1};
	hot.demands[SOURCE_HEAP] = (struct demand){150, 300};
	hot.demands[SOURCE_DEVICE_TENSORS] = (struct demand){0.002, 0.006};
	run(&cheap, 20);
	run(&deep, 20);
	run(&hot, 20);
	assert_int_equal(level_of(&cheap, SOURCE_HEAP), LEVEL_EXACT);
	assert_int_equal(level_of(&deep, SOURCE_HEAP), LEVEL_SAMPLED);
	assert_true(level_is_windowed(level_of(&hot, SOURCE_HEAP)));
	assert_int_equal(level_of(&hot, SOURCE_DEVICE_TENSORS), LEVEL_EXACT);
	assert_float_equal(budget_overhead_pct(&cheap.budget), 3.0, 0.05);
}

TEST(it_steps_up_when_the_job_calms)
{
	struct simulation simulation = start(5);

	simulation.demands[SOURCE_HEAP] = (struct demand){10, 10};
	run(&simulation, 10);
	simulation.demands[SOURCE_HEAP] = (struct demand){0.001, 0.002};
	run(&simulation, 15);
	assert_int_equal(level_of(&simulation, SOURCE_HEAP), LEVEL_EXACT);
}

TEST(credit_carries_a_burst)
{
	struct simulation simulation = start(5);

	run(&simulation, 5);
	simulation.demands[SOURCE_HEAP] = (struct demand){50, 50};
	run(&simulation, 0.06);
	simulation.demands[SOURCE_HEAP] = (struct demand){0};
	run(&simulation, 1);
	assert_int_equal(level_of(&simulation, SOURCE_HEAP), LEVEL_EXACT);
}

TEST(slow_detaching_makes_windows_rarer)
{
	struct simulation simulation = start(5);

	simulation.detach_ns = 400 * NS_PER_MS;
	simulation.demands[SOURCE_HEAP] = (struct demand){150, 0};
	assert_true(run(&simulation, 300) < 1.5);
}

TEST(a_trace_delays_the_next_trace_but_not_the_search_for_a_leak)
{
	for (int is_leak = 0; is_leak <= 1; is_leak++) {
		struct simulation job = start(5);
		struct source_budget *tensors = &job.budget.sources[SOURCE_DEVICE_TENSORS];

		job.demands[SOURCE_DEVICE_TENSORS] = (struct demand){0.5, 0.5};
		tensors->aim = (struct aim){NS_PER_S / 2, NS_PER_S / 2, .is_seeking = true,
					    .is_tracing = true};
		for (int i = 0; i < 100 && tensors->traces_ns == 0; i++)
			run(&job, 0.1);
		assert_true(tensors->traces_ns > 0);
		tensors->aim.is_tracing = !is_leak;
		run(&job, 0.1);
		assert_int_equal(run(&job, 5) > 0, is_leak);
	}
}

TEST(a_window_stops_recording_once_the_peak_is_traced)
{
	struct simulation job = start(5);
	struct source_budget *tensors = &job.budget.sources[SOURCE_DEVICE_TENSORS];

	job.demands[SOURCE_DEVICE_TENSORS] = (struct demand){0.1, 0.1};
	tensors->aim =
		(struct aim){40 * NS_PER_S, NS_PER_S, .is_seeking = true, .is_tracing = true};
	run(&job, 4);
	assert_int_equal(tensors->level, LEVEL_RECORDING);
	tensors->aim.is_tracing = false;
	run(&job, 0.1);
	assert_int_equal(tensors->level, LEVEL_RECORDING);
	tensors->aim.has_seen_steps = true;
	run(&job, 0.1);
	assert_int_equal(tensors->level, LEVEL_WATCHING);
}

TEST(an_aimed_window_spans_its_steps_and_is_paid_for_by_its_gap)
{
	struct simulation simulation = start(5);
	struct source_budget *tensors = &simulation.budget.sources[SOURCE_DEVICE_TENSORS];

	simulation.demands[SOURCE_DEVICE_TENSORS] = (struct demand){0.15, 0.5};
	tensors->aim = (struct aim){NS_PER_S, NS_PER_S / 2, .is_resting = true};
	run(&simulation, 1);
	assert_true(run(&simulation, 60) == 0);

	tensors->aim.is_resting = false;
	tensors->aim.is_seeking = true;
	run(&simulation, 4);
	assert_int_equal(tensors->level, LEVEL_OFF);
	assert_in_range(tensors->recorded_ns, NS_PER_S, NS_PER_S * 1.01);
	assert_in_range(tensors->watched_ns, NS_PER_S / 2, NS_PER_S * 0.51);
	assert_true(1.5 * run(&simulation, 600) <= 5);
}

TEST(a_lower_limit_does_not_charge_again_for_the_part_of_a_gap_that_has_passed)
{
	struct simulation simulation = start(5);
	struct source_budget *tensors = &simulation.budget.sources[SOURCE_DEVICE_TENSORS];

	simulation.demands[SOURCE_DEVICE_TENSORS] = (struct demand){0.15, 0.5};
	tensors->aim =
		(struct aim){NS_PER_S, NS_PER_S / 2, .skipped_classes = 1, .is_seeking = true};
	run(&simulation, 10);
	/* The window cost about 0.98 s, which takes 65 s to make up for at 5%, or 325 s at 1%. */
	assert_true(run(&simulation, 50) == 0);
	budget_set_limit(&simulation.budget, 1);
	assert_true(run(&simulation, 30) == 0);
	assert_true(run(&simulation, 60) > 0);
}

TEST(a_lower_limit_holds_within_seconds)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(7);

	for (int trial = 0; trial < 50; trial++) {
		struct simulation simulation = start(5);
		double traps = 2.0 / (1 << g_rand_int_range(random, 0, 12));

		simulation.demands[trial % BLOCK_SOURCE_COUNT] = (struct demand){traps, 3 * traps};
		run(&simulation, 60);
		budget_set_limit(&simulation.budget, 1);
		run(&simulation, 2);
		assert_true(run(&simulation, 60) < 1 / 1.5);
	}
}

TEST(a_process_that_rests_has_no_windows)
{
	struct simulation simulation = start(5);

	simulation.demands[SOURCE_HEAP] = simulation.demands[SOURCE_PAGES] = (struct demand){1, 1};
	budget_rest(&simulation.budget);
	assert_true(run(&simulation, 100) == 0);
	assert_int_equal(level_of(&simulation, SOURCE_DRIVER), LEVEL_EXACT);
}

/* Each rank's probes would take half of its time, and they start a second apart. */
TEST(ranks_take_their_windows_together_and_no_more_of_them)
{
	struct simulation ranks[] = {start(5), start(5), start(5), start(5)};
	struct invitations invitations = {0};
	u32 own_ticks = 0, job_ticks = 0, ticks = 200000;

	for (u32 tick = 1; tick <= ticks; tick++) {
		bool is_any_open = false;

		invitations.round++;
		for (u32 i = 0; i < G_N_ELEMENTS(ranks); i++) {
			bool is_open =
				level_of(&ranks[i], SOURCE_HEAP) != LEVEL_OFF && tick > 1000 * i;
			struct charge charges[SOURCE_COUNT] = {
				{.trap_ns = 0.5 * NS_PER_MS * is_open, .counting = is_open}};

			budget_step_together(&ranks[i].budget, &invitations, charges,
					     tick * NS_PER_MS);
			is_any_open |= is_open;
			own_ticks += is_open && !i && tick > ticks / 10;
		}
		job_ticks += is_any_open && tick > ticks / 10;
	}
	assert_in_range(job_ticks, own_ticks, own_ticks * 5 / 4);
	assert_in_range(own_ticks, ticks / 200, ticks / 130);
}

TEST(children_that_come_and_go_share_one_budget)
{
	const u64 life_ns = 10 * NS_PER_MS, cost_ns = 15 * NS_PER_MS;
	struct tree_budget tree;
	u32 probed[2] = {0};

	tree_budget_start(&tree, &(struct overhead_limit){5, 1}, 0);
	for (u64 now_ns = 0; now_ns < 2 * FIRST_MINUTE_NS; now_ns += life_ns) {
		if (tree_budget_is_in_debt(&tree, now_ns))
			continue;
		probed[now_ns >= FIRST_MINUTE_NS]++;
		tree_budget_charge(&tree, cost_ns, life_ns, now_ns);
	}
	assert_in_range(probed[0] * cost_ns, FIRST_MINUTE_NS / 200, FIRST_MINUTE_NS / 100);
	assert_in_range(probed[1] * cost_ns, FIRST_MINUTE_NS / 1000, FIRST_MINUTE_NS / 500);
	assert_in_range(100 * tree_budget_overhead_pct(&tree, 2 * FIRST_MINUTE_NS), 12, 45);
}

TEST(a_child_that_earns_its_cost_leaves_no_debt_and_no_limit_means_none)
{
	struct tree_budget tree;

	tree_budget_start(&tree, &(struct overhead_limit){5, 1}, 0);
	tree_budget_charge(&tree, NS_PER_S, 50 * NS_PER_S, 50 * NS_PER_S);
	assert_false(tree_budget_is_in_debt(&tree, 50 * NS_PER_S));
	tree_budget_start(&tree, &(struct overhead_limit){0}, 0);
	tree_budget_charge(&tree, NS_PER_S, 1, 1);
	assert_false(tree_budget_is_in_debt(&tree, 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_demand_stays_within_the_budget_from_the_first_second),
		cmocka_unit_test(the_first_credit_does_not_add_to_the_first_second),
		cmocka_unit_test(
			a_new_jobs_first_steps_are_exact_until_one_is_traced_or_their_credit_is_spent),
		cmocka_unit_test(a_hook_is_given_up_alone_and_only_if_its_events_go_on),
		cmocka_unit_test(it_steps_down_no_further_than_it_must),
		cmocka_unit_test(it_steps_up_when_the_job_calms),
		cmocka_unit_test(a_trace_delays_the_next_trace_but_not_the_search_for_a_leak),
		cmocka_unit_test(a_window_stops_recording_once_the_peak_is_traced),
		cmocka_unit_test(an_aimed_window_spans_its_steps_and_is_paid_for_by_its_gap),
		cmocka_unit_test(credit_carries_a_burst),
		cmocka_unit_test(slow_detaching_makes_windows_rarer),
		cmocka_unit_test(
			a_lower_limit_does_not_charge_again_for_the_part_of_a_gap_that_has_passed),
		cmocka_unit_test(a_lower_limit_holds_within_seconds),
		cmocka_unit_test(a_process_that_rests_has_no_windows),
		cmocka_unit_test(ranks_take_their_windows_together_and_no_more_of_them),
		cmocka_unit_test(children_that_come_and_go_share_one_budget),
		cmocka_unit_test(
			a_child_that_earns_its_cost_leaves_no_debt_and_no_limit_means_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
