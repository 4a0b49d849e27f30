/* Whenever we empty a layer's rows, the diagnosis must be told that it has started afresh. */
#include "tracker_fixture.h"

static u32 generation_of(struct world *world, enum layer layer)
{
	return snapshot_process(take_snapshot(world), FIRST_PID)->layers[layer].generation;
}

static void change(struct world *world, enum source source, u32 generation, bool windowed)
{
	tell(world, world->members,
	     (struct fact){FACT_SOURCE_CHANGED,
			   .source = {source, generation, .windowed = windowed}});
}

TEST(windowing_cpu_tensors_restarts_the_layer_that_they_share_with_gpu_tensors)
{
	g_autoptr(World) world = world_open(1);
	struct status_fact status = {.has_device_tensors = true};

	tell(world, arrive(world, NULL), (struct fact){FACT_STATUS, .status = &status});
	change(world, SOURCE_HOST_TENSORS, 1, false);
	change(world, SOURCE_DEVICE_TENSORS, 2, false);
	u32 before = generation_of(world, LAYER_TENSOR);

	change(world, SOURCE_HOST_TENSORS, 0, true);
	assert_int_not_equal(generation_of(world, LAYER_TENSOR), before);
}

TEST(attaching_again_restarts_the_layer)
{
	g_autoptr(World) world = world_open(1);

	arrive(world, NULL);
	change(world, SOURCE_HEAP, 1, false);
	u32 before = generation_of(world, LAYER_HEAP);

	change(world, SOURCE_HEAP, 0, false);
	change(world, SOURCE_HEAP, 2, false);
	assert_int_not_equal(generation_of(world, LAYER_HEAP), before);
}

TEST(forgetting_driver_calls_restarts_both_of_their_layers)
{
	g_autoptr(World) world = world_open(1);
	const struct member *member = arrive(world, NULL);
	u32 gpu = generation_of(world, LAYER_GPU), pinned = generation_of(world, LAYER_PINNED);

	tell(world, member, (struct fact){.kind = FACT_DRIVER_LOST});
	assert_int_not_equal(generation_of(world, LAYER_GPU), gpu);
	assert_int_not_equal(generation_of(world, LAYER_PINNED), pinned);
}

TEST(the_rate_of_a_tracing_window_follows_the_pace_of_the_job)
{
	g_autoptr(World) world = world_open(1);
	const struct member *member = arrive(world, NULL);
	struct source_fact ended = {SOURCE_DEVICE_TENSORS, .windowed = true,
				    .recorded_ns = NS_PER_S / 2, .requests_per_s = 10000};
	struct block_fact kept = {SOURCE_DEVICE_TENSORS, BASE, .on_device = true, .size_bytes = MIB,
				  .trace = &world->lines[1]};
	const struct {
		double requests_per_s;
		s64 bytes_per_s;
	} paces[] = {{10000, 2 * MIB}, {40000, 8 * MIB}, {0, 2 * MIB}};

	change(world, SOURCE_DEVICE_TENSORS, 1, true);
	tell(world, member, (struct fact){FACT_BLOCK, .block = kept});
	tell(world, member, (struct fact){FACT_SOURCE_CHANGED, .source = ended});
	for (size_t i = 0; i < G_N_ELEMENTS(paces); i++) {
		double bytes_per_s = 0;

		tell(world, member,
		     (struct fact){FACT_SOURCE_PACE,
				   .source = {SOURCE_DEVICE_TENSORS,
					      .requests_per_s = paces[i].requests_per_s}});
		const struct snapshot *snapshot = take_snapshot(world);

		array_for_each(const struct row, row, snapshot->rows)
			bytes_per_s += row->growth_bytes_per_s;
		assert_int_equal((s64)bytes_per_s, paces[i].bytes_per_s);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			windowing_cpu_tensors_restarts_the_layer_that_they_share_with_gpu_tensors),
		cmocka_unit_test(attaching_again_restarts_the_layer),
		cmocka_unit_test(forgetting_driver_calls_restarts_both_of_their_layers),
		cmocka_unit_test(the_rate_of_a_tracing_window_follows_the_pace_of_the_job),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
