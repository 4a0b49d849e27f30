/* Who needs probes and when, with a made-up job that is woken and put on standby as is asked. */
#include "diagnosis_fixture.h"

#define LEAK_FROM_S 30.0

struct job {
	struct stage *stage;
	double (*gained_bytes)(double time_s);
	bool on_standby;
	double seen_bytes; /* what its probes have seen it gain */
	double awake_s;
	u32 wakes;
};

static void fill(struct job *job, double time_s)
{
	struct stage *stage = job->stage;
	double bytes = job->gained_bytes(time_s);
	struct holder holder;

	add_process(stage, PID, bytes)->on_standby = job->on_standby;
	if (!job->on_standby)
		job->seen_bytes += bytes - job->gained_bytes(time_s - 0.5);
	if (job->seen_bytes > 0)
		add_row(stage, LAYER_PAGES, MEMORY_HEAP, 7, job->seen_bytes);
	if (job->on_standby)
		return;
	shape_reset(&holder_shape, &holder);
	holder.pid = PID;
	holder.name = snapshot_string(stage->now, "kept");
	holder.type = "list";
	holder.retained_bytes = (s64)bytes;
	holder.growth_bytes_per_s = 2 * (bytes - job->gained_bytes(time_s - 0.5));
	g_array_append_val(stage->now->holders, holder);
}

/* Returns the first finding, or NULL. */
static const struct finding *step(struct job *job)
{
	struct stage *stage = job->stage;

	snapshot_unref(stage->now);
	stage->now = snapshot_new();
	stage->now->elapsed_s = stage->time_s += 0.5;
	stage->now->layers = ALL_LAYERS;
	fill(job, stage->time_s);
	diagnosis_step(stage->diagnosis, stage->now);
	bool needs_probes = snapshot_process(stage->now, PID)->needs_probes;

	job->wakes += job->on_standby && needs_probes;
	job->on_standby = !needs_probes;
	job->awake_s += 0.5 * needs_probes;
	return stage->now->findings->len ? (const void *)stage->now->findings->data : NULL;
}

static const struct finding *run(struct job *job, double until_s)
{
	while (job->stage->time_s < until_s - 0.5)
		step(job);
	return step(job);
}

static double sawtooth(double time_s)
{
	return 50.0 * MIB * fmod(time_s, 3);
}

TEST(a_job_that_swings_is_woken_once_and_then_left_alone)
{
	struct job job = {*state, sawtooth, .on_standby = true};

	run(&job, 1000);
	assert_int_equal(job.wakes, 1);
	assert_in_range(job.awake_s, 20, 25);
}

static double late_leak(double time_s)
{
	return RATE * MAX(time_s - LEAK_FROM_S, 0);
}

TEST(a_leak_keeps_its_line_holder_and_size_on_standby_and_is_looked_at_again)
{
	struct job job = {*state, late_leak, .on_standby = true};

	assert_null(run(&job, LEAK_FROM_S));
	assert_int_equal(job.wakes, 0);
	run(&job, LEAK_FROM_S + 15);
	while (job.stage->time_s < 320) {
		const struct finding *leak = step(&job);

		assert_finding(leak, FINDING_LEAK, LAYER_PAGES, 7);
		assert_string_equal(leak->holder, "kept");
		assert_non_null(snapshot_holder(job.stage->now, PID, "kept"));
		assert_near(leak->bytes, late_leak(job.stage->time_s));
		assert_near(leak->growth_bytes_per_s, RATE);
	}
	assert_says(step(&job)->evidence, "before --standby");
	while (job.stage->time_s < 1000) {
		const struct finding *leak = step(&job);

		assert_finding(leak, FINDING_LEAK, LAYER_PAGES, 7);
	}
	assert_int_equal(job.wakes, 4);
	assert_in_range(job.awake_s, 30, 100);
}

static double slow_leak(double time_s)
{
	return 100.0 * KIB * MAX(time_s - LEAK_FROM_S, 0);
}

TEST(a_slow_leak_is_named_within_45_s)
{
	struct job job = {*state, slow_leak, .on_standby = true};
	const struct finding *leak = run(&job, LEAK_FROM_S + 45);

	assert_finding(leak, FINDING_LEAK, LAYER_PAGES, 7);
}

static double leak_that_stops(double time_s)
{
	return late_leak(MIN(time_s, 100));
}

TEST(a_leak_that_stops_on_standby_is_no_longer_reported)
{
	struct job job = {*state, leak_that_stops, .on_standby = true};

	assert_int_equal(run(&job, 100)->kind, FINDING_LEAK);
	assert_true(job.on_standby);
	assert_finding(run(&job, 200), FINDING_PLATEAU, LAYER_PAGES, 7);
	assert_true(job.on_standby);
}

static double leak_that_quickens(double time_s)
{
	return late_leak(time_s) + 5 * RATE * MAX(time_s - 100, 0);
}

TEST(a_second_leak_wakes_a_job_that_already_has_one)
{
	struct job job = {*state, leak_that_quickens, .on_standby = true};

	run(&job, 100);
	assert_int_equal(job.wakes, 1);
	run(&job, 130);
	assert_int_equal(job.wakes, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STAGED(a_job_that_swings_is_woken_once_and_then_left_alone),
		STAGED(a_leak_keeps_its_line_holder_and_size_on_standby_and_is_looked_at_again),
		STAGED(a_slow_leak_is_named_within_45_s),
		STAGED(a_leak_that_stops_on_standby_is_no_longer_reported),
		STAGED(a_second_leak_wakes_a_job_that_already_has_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
