/* Made-up training steps through the log: their roles, their peak and their remedies. */
#include "tracker/steps/peak.h"
#include "tracker/steps/trace.h"
#include "unit.h"

#define BLOCKS 4
#define UNIT_BYTES (32 * MIB)

struct job {
	struct catalog *catalog;
	struct step_log log;
	GArray *sizes; /* s64, by address less one */
	s64 total_bytes;
};

static struct job job_open(void)
{
	struct job job = {catalog_open(), .sizes = array_new(s64)};

	step_log_open(&job.log);
	return job;
}

static void job_close(struct job *job)
{
	step_log_close(&job->log);
	g_array_unref(job->sizes);
	catalog_close(job->catalog);
}

/* Made by `function` in `file`; in a repeated block if `block` is not 0. */
static u64 make(struct job *job, const char *file, const char *function, u64 block, s64 size_bytes)
{
	const struct frame *frame = catalog_frame(
		job->catalog,
		&(struct frame){
			.kind = FRAME_PYTHON, .file = file, .function = function, .line = 1});

	g_array_append_val(job->sizes, size_bytes);
	job->total_bytes += size_bytes;
	step_log_add(&job->log,
		     &(struct step_tensor_fact){job->sizes->len, job->total_bytes, block != 0,
						block ? "blocks.*" : NULL, block, false},
		     size_bytes, catalog_stack(job->catalog, &frame, 1, false), NS_PER_S);
	return job->sizes->len;
}

static void drop(struct job *job, u64 address)
{
	job->total_bytes -= g_array_index(job->sizes, s64, address - 1);
	step_log_remove(&job->log, address);
}

/* Each block saves three units and puts out one. Each gradient is a quarter of one. */
static void train_once(struct job *job, bool is_first)
{
	static const char *const graph = "/torch/autograd/graph.py", *const adam =
									     "/torch/optim/adam.py";
	u64 inner[BLOCKS], outputs[BLOCKS], gradients[BLOCKS];

	for (u64 i = 0; i < BLOCKS; i++) {
		inner[i] = make(job, "model.py", "forward", i + 1, 3 * UNIT_BYTES);
		outputs[i] = make(job, "model.py", "forward", i + 1, UNIT_BYTES);
	}
	for (u64 i = BLOCKS; i-- > 0;) {
		u64 passing = make(job, graph, "_engine_run_backward", 0, UNIT_BYTES / 2);

		drop(job, passing);
		gradients[i] = make(job, graph, "_engine_run_backward", 0, UNIT_BYTES / 4);
		drop(job, inner[i]);
		drop(job, outputs[i]);
	}
	if (is_first)
		make(job, adam, "step", 0, 2 * UNIT_BYTES);
	drop(job, make(job, adam, "_multi_tensor_adam", 0, UNIT_BYTES));
	for (u64 i = 0; i < BLOCKS; i++)
		drop(job, gradients[i]);
}

static struct snapshot *last_step(const struct job *job)
{
	const u32 *ends = (const void *)job->log.step_ends->data;
	u32 count = job->log.step_ends->len;

	assert_true(count >= 2);
	return step_peak_of(&job->log, (struct step_span){ends[count - 2], ends[count - 1]});
}

static void check_step(const struct job *job)
{
	g_autoptr(Snapshot) step = last_step(job);
	const struct peak *peak = &g_array_index(step->peaks, struct peak, 0);
	const struct remedy *remedy = &g_array_index(step->remedies, struct remedy, 0);

	assert_int_equal(peak->role_bytes[TENSORS_PARAMETERS], UNIT_BYTES);
	assert_int_equal(peak->role_bytes[TENSORS_OPTIMIZER], 2 * UNIT_BYTES);
	assert_int_equal(peak->role_bytes[TENSORS_ACTIVATIONS], UNIT_BYTES * 4 * BLOCKS);
	assert_int_equal(peak->role_bytes[TENSORS_TEMPORARIES], UNIT_BYTES / 2);
	assert_int_equal(peak->role_bytes[TENSORS_OTHER], 5 * UNIT_BYTES);
	assert_int_equal(peak->bytes, roles_sum(peak->role_bytes));
	assert_int_equal(peak->made_gradient_bytes, UNIT_BYTES);
	assert_int_equal(remedy->name, REMEDY_CHECKPOINTING);
	assert_string_equal(remedy->owner, "blocks.*");
	assert_in_range(remedy->saves_bytes, UNIT_BYTES * 3 * (BLOCKS - 1),
			UNIT_BYTES * 3 * (BLOCKS - 1) + UNIT_BYTES / 4);
}

TEST(each_tensor_has_its_role_before_and_after_the_log_is_cut)
{
	struct job job = job_open();

	job.total_bytes = 5 * UNIT_BYTES;
	make(&job, "/torch/nn/modules/module.py", "_apply", 0, UNIT_BYTES);
	for (int step = 0; step < 3; step++)
		train_once(&job, step == 0);
	check_step(&job);
	for (int step = 0; step < 3; step++) {
		step_log_cut(&job.log,
			     g_array_index(job.log.step_ends, u32, job.log.step_ends->len - 1));
		train_once(&job, false);
		check_step(&job);
	}
	job_close(&job);
}

TEST(the_loss_is_chunked_where_it_is_computed_even_if_the_log_starts_in_backward)
{
	struct job job = job_open();

	drop(&job, make(&job, "_engine_run_backward", "NllLossBackward", 0, 64 * UNIT_BYTES));
	for (int step = 0; step < 3; step++) {
		drop(&job, make(&job, "model.py", "cross_entropy", 0, 64 * UNIT_BYTES));
		train_once(&job, step == 0);
	}
	g_autoptr(Snapshot) step = last_step(&job);
	const struct stack *stack = NULL;

	array_for_each(const struct remedy, remedy, step->remedies)
		stack = remedy->name == REMEDY_CHUNKED_LOSS ? remedy->stack : stack;
	assert_string_equal(stack ? stack->frames[0]->function : "", "cross_entropy");
	g_clear_pointer(&step, snapshot_unref);
	job_close(&job);
}

TEST(a_failure_leaves_out_what_was_freed_just_before_it)
{
	struct job job = job_open();

	train_once(&job, true);
	make(&job, "model.py", "forward", 1, 3 * UNIT_BYTES);
	drop(&job, make(&job, "model.py", "forward", 1, 7 * UNIT_BYTES));
	g_autoptr(Snapshot) failure = step_peak_of_failure(&job.log, job.total_bytes);
	const struct peak *peak = &g_array_index(failure->peaks, struct peak, 0);

	assert_int_equal(peak->bytes, 5 * UNIT_BYTES);
	assert_int_equal(peak->role_bytes[TENSORS_ACTIVATIONS], 3 * UNIT_BYTES);
	assert_int_equal(peak->role_bytes[TENSORS_OPTIMIZER], 2 * UNIT_BYTES);
	g_clear_pointer(&failure, snapshot_unref);
	job_close(&job);
}

/* Whatever the order of phases and frees, no byte is counted twice and no remedy saves too much. */
TEST(the_roles_of_any_history_sum_to_its_peak)
{
	static const char *const calls[][2] = {{"model.py", "forward"},
					       {"model.py", "cross_entropy"},
					       {"/torch/autograd/graph.py", "_engine_run_backward"},
					       {"/torch/optim/adam.py", "_multi_tensor_adam"}};
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 100; round++) {
		struct job job = job_open();
		g_autoptr(GArray) live = array_new(u64);

		for (int i = 0; i < 120; i++) {
			const char *const *call =
				calls[g_rand_int_range(random, 0, G_N_ELEMENTS(calls))];
			u64 address = make(&job, call[0], call[1], g_rand_int_range(random, 0, 3),
					   g_rand_int_range(random, 1, 4) * UNIT_BYTES);

			g_array_append_val(live, address);
			while (live->len && g_rand_boolean(random)) {
				u32 index = g_rand_int_range(random, 0, (s32)live->len);

				drop(&job, g_array_index(live, u64, index));
				g_array_remove_index_fast(live, index);
			}
			if (i == 40)
				step_log_cut(&job.log, g_rand_int_range(random, 0, 40));
		}
		struct snapshot *step = last_step(&job);
		const struct peak *peak = &g_array_index(step->peaks, struct peak, 0);

		assert_int_equal(roles_sum(peak->role_bytes), peak->bytes);
		for (int role = 0; role < TENSOR_ROLE_COUNT; role++)
			assert_in_range(peak->role_bytes[role], 0, peak->bytes);
		array_for_each(const struct remedy, remedy, step->remedies)
			assert_in_range(remedy->saves_bytes, 0, peak->bytes);
		snapshot_unref(step);
		job_close(&job);
	}
}

/* Logs a tensor that takes the total to `total_bytes`, and frees it unless `is_kept`. */
static void log_tensor(struct step_trace *trace, struct catalog *catalog, s64 total_bytes,
		       bool is_kept)
{
	const struct frame *frame = catalog_frame(catalog, &(struct frame){.kind = FRAME_PYTHON,
									   .file = "model.py",
									   .function = "forward",
									   .line = 1});
	u64 address = trace->log.tensors->len + 1;

	step_trace_add(trace,
		       &(struct step_tensor_fact){address, total_bytes, true, "blocks.*", 1, false},
		       UNIT_BYTES, catalog_stack(catalog, &frame, 1, false), NS_PER_S);
	if (!is_kept)
		step_log_remove(&trace->log, address);
}

TEST(a_log_shorter_than_the_timed_step_counts_only_if_it_shows_the_floor_and_the_peak)
{
	const struct {
		bool is_kept;
		s64 floor_bytes, peak_units, traced_bytes;
	} cases[] = {
		{false, GIB, 1, GIB + UNIT_BYTES}, /* many brief requests */
		{false, GIB, 4, 0},      /* none of them reaches the peak of the counters */
		{true, GIB, 15, 0},      /* part of one long forward pass */
		{true, 64 * GIB, 40, 0}, /* the same, beside far larger weights */
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct catalog *catalog = catalog_open();
		struct step_trace trace;

		step_trace_open(&trace);
		trace.step_s = 13;
		trace.floor_bytes = cases[i].floor_bytes;
		trace.peak_bytes = trace.floor_bytes + cases[i].peak_units * UNIT_BYTES;
		for (s64 made = 1; made <= 30; made++)
			log_tensor(&trace, catalog,
				   trace.floor_bytes + (cases[i].is_kept ? made : 1) * UNIT_BYTES,
				   cases[i].is_kept);
		step_trace_take(&trace, NS_PER_S);
		assert_int_equal(step_trace_bytes(&trace), cases[i].traced_bytes);
		step_trace_close(&trace);
		catalog_close(catalog);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_tensor_has_its_role_before_and_after_the_log_is_cut),
		cmocka_unit_test(
			the_loss_is_chunked_where_it_is_computed_even_if_the_log_starts_in_backward),
		cmocka_unit_test(a_failure_leaves_out_what_was_freed_just_before_it),
		cmocka_unit_test(the_roles_of_any_history_sum_to_its_peak),
		cmocka_unit_test(
			a_log_shorter_than_the_timed_step_counts_only_if_it_shows_the_floor_and_the_peak),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
