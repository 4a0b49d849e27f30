/* The holder of Ray's object store, and advice on pools that have no hook, from made-up samples. */
#include "diagnosis_fixture.h"

#define STORE_BYTES (2 * GIB)

static void add_writer(struct stage *stage, pid_t pid, u32 line, double time_s)
{
	struct census_owner store;

	add_process(stage, pid, RATE * time_s)->title = "ray::IDLE";
	add_row(stage, LAYER_PAGES, MEMORY_SHARED, line, RATE * time_s);
	shape_reset(&census_owner_shape, &store);
	store.pid = pid;
	store.kind = OWNER_MAPPING;
	store.name = RAY_STORE_NAME;
	store.host_bytes = (s64)(RATE * time_s);
	store.growth_bytes_per_s = RATE;
	store.bound_bytes = STORE_BYTES;
	g_array_append_val(stage->now->owners, store);
}

static void store_grows(struct stage *stage, double time_s)
{
	stage->now->machine.available_bytes = 8 * GIB;
	add_process(stage, PID + 3, 0)->title = "ray::Scheduler";
	add_process(stage, PID + 4, 0)->cgroup = "/another";
	add_process(stage, PID, 0);
	add_writer(stage, PID + 1, 7, time_s);
	add_writer(stage, PID + 2, 9, time_s);
	add_holder(stage, "losses", 100, time_s)->items *= 3;
	struct holder *foreign = add_holder(stage, "foreign", 100, time_s);

	foreign->pid = PID + 4;
	foreign->keeps_ray_objects = true;
}

static void driver_keeps_references(struct stage *stage, double time_s)
{
	store_grows(stage, time_s);
	add_holder(stage, "references", 100, time_s)->keeps_ray_objects = true;
}

TEST(the_driver_and_then_the_actors_are_searched_while_the_store_grows)
{
	struct stage *stage = *state;
	const struct finding *store = play(stage, store_grows, 30);
	const struct finding *searched = (const void *)stage->now->early_growths->data;

	assert_int_equal(store->cause, CAUSE_BOUNDED);
	assert_null(store->holder);
	assert_int_equal(searched[0].pid, PID);
	assert_int_equal(searched[stage->now->early_growths->len - 1].pid, PID + 3);
	array_for_each(const struct finding, each, stage->now->early_growths)
		assert_true(each->pid == PID || each->pid == PID + 3);
}

TEST(all_writers_are_one_finding_in_the_process_that_has_the_references)
{
	struct stage *stage = *state;
	const struct finding *store = play(stage, driver_keeps_references, 30);

	assert_count(stage, 1);
	assert_int_equal(store->kind, FINDING_GROWTH);
	assert_int_equal(store->pid, PID);
	assert_string_equal(store->holder, "references");
	assert_null(store->stack);
	assert_near(store->growth_bytes_per_s, 2 * RATE);
	assert_int_equal(store->bound_bytes, STORE_BYTES);
	assert_says(store->advice, "ray.wait");
}

static void driver_memory_grows(struct stage *stage, double time_s, const char *function)
{
	add_process(stage, PID, 0);
	add_device_row(stage, LAYER_GPU, 7, function, RATE * time_s);
	struct gpu_account *account = add_gpu(stage, UNKNOWN, UNKNOWN);

	account->driver_bytes = account->driver_floor_bytes = (s64)(RATE * time_s);
}

static void cupys_pool_grows(struct stage *stage, double time_s)
{
	driver_memory_grows(stage, time_s,
			    "__pyx_f_4cupy_4cuda_6memory_22SingleDeviceMemoryPool__alloc");
}

static void an_unknown_library_grows(struct stage *stage, double time_s)
{
	driver_memory_grows(stage, time_s, "pool_resource::expand");
}

TEST(cupys_pool_may_be_emptied)
{
	const struct finding *leak = play(*state, cupys_pool_grows, 45);

	assert_finding(leak, FINDING_LEAK, LAYER_GPU, 7);
	assert_says(leak->advice, "free_all_blocks()");
}

TEST(an_unknown_library_may_have_a_pool_too)
{
	const struct finding *leak = play(*state, an_unknown_library_grows, 45);

	assert_finding(leak, FINDING_LEAK, LAYER_GPU, 7);
	assert_says(leak->advice, "a pool of its own");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STAGED(the_driver_and_then_the_actors_are_searched_while_the_store_grows),
		STAGED(all_writers_are_one_finding_in_the_process_that_has_the_references),
		STAGED(cupys_pool_may_be_emptied),
		STAGED(an_unknown_library_may_have_a_pool_too),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
