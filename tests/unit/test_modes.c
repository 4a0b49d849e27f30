/* Whenever we empty a layer's rows, the diagnosis must be told that it has started afresh. */
#include "collect/watched.h"
#include "unit.h"

struct fixture {
	struct tracker tracker;
	struct process_state state;
	struct tracked process;
};

static u32 generation_of(const struct fixture *fixture, enum layer layer)
{
	struct process out = {0};

	modes_describe(&fixture->tracker, &fixture->process, &out);
	return out.layers[layer].generation;
}

static void tell(struct fixture *fixture, enum source source, u32 generation, bool windowed)
{
	windows_note(&fixture->process, &(struct notice){.event.source = source,
							 .generation = generation,
							 .windowed = windowed});
}

TEST(windowing_cpu_tensors_restarts_the_layer_that_they_share_with_gpu_tensors)
{
	struct fixture fixture = {.state.sources[SOURCE_DEVICE_TENSORS].trap_ns = 1};

	fixture.process.state = &fixture.state;
	tell(&fixture, SOURCE_HOST_TENSORS, 1, false);
	tell(&fixture, SOURCE_DEVICE_TENSORS, 2, false);
	u32 before = generation_of(&fixture, LAYER_TENSOR);

	tell(&fixture, SOURCE_HOST_TENSORS, 0, true);
	assert_int_not_equal(generation_of(&fixture, LAYER_TENSOR), before);
}

TEST(attaching_again_restarts_the_layer)
{
	struct fixture fixture = {0};

	fixture.process.state = &fixture.state;
	tell(&fixture, SOURCE_HEAP, 1, false);
	u32 before = generation_of(&fixture, LAYER_HEAP);

	tell(&fixture, SOURCE_HEAP, 0, false);
	tell(&fixture, SOURCE_HEAP, 2, false);
	assert_int_not_equal(generation_of(&fixture, LAYER_HEAP), before);
}

TEST(forgetting_driver_calls_restarts_both_of_their_layers)
{
	struct fixture fixture = {.tracker.gpus = gpus_open(), .process.ledger = ledger_open(1)};

	fixture.process.state = &fixture.state;
	blocks_gpu(&fixture.tracker, &fixture.process);
	u32 gpu = generation_of(&fixture, LAYER_GPU),
	    pinned = generation_of(&fixture, LAYER_PINNED);

	blocks_forget_driver(&fixture.process);
	assert_int_not_equal(generation_of(&fixture, LAYER_GPU), gpu);
	assert_int_not_equal(generation_of(&fixture, LAYER_PINNED), pinned);
	gpu_tracker_close(fixture.process.gpu);
	ledger_close(fixture.process.ledger);
	gpus_close(fixture.tracker.gpus);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			windowing_cpu_tensors_restarts_the_layer_that_they_share_with_gpu_tensors),
		cmocka_unit_test(attaching_again_restarts_the_layer),
		cmocka_unit_test(forgetting_driver_calls_restarts_both_of_their_layers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
