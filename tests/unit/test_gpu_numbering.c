/* From made-up setups and surveys to the numbers of a process's GPUs. */
#include "collect/cuda/device_numbers.h"
#include "tests/unit/unit.h"

#define GPUS 8
#define CONTEXT_BYTES (300 * MIB)

/* Minors run the other way, as they may on a real machine. The GPU `faster` is another model. */
static GArray *machine(s32 faster)
{
	GArray *units = array_new(struct gpu_unit);

	for (s32 device = 0; device < GPUS; device++) {
		struct gpu_unit unit = {.device = device, .minor = GPUS - 1 - device, .model = "A"};

		unit.model[0] += device == faster;
		g_array_append_val(units, unit);
	}
	return units;
}

static struct cuda_setup setup_of(char *visible, char *slurm_gpus)
{
	return (struct cuda_setup){true, {visible, false}, {visible, false}, slurm_gpus, {{0}},
				   {{0}}};
}

/* The process holds `held_bytes` at each of its ordinals, which are truly the devices `truth`. */
static void survey(struct numbering *numbering, const struct cuda_setup *setup, const GArray *units,
		   const s32 *truth, const s64 *held_bytes, u32 count)
{
	g_autoptr(GArray) layouts = layouts_of(setup, units);
	struct device_evidence evidence = {0};

	for (u32 ordinal = 0; ordinal < count; ordinal++) {
		if (held_bytes[ordinal] == UNKNOWN) /* it has no context there */
			continue;
		numbering->ordinals[ordinal].is_used |= held_bytes[ordinal] > 0;
		evidence.least_bytes[ordinal] = evidence.most_bytes[ordinal] = held_bytes[ordinal];
		evidence.listed |= device_set_of(truth[ordinal]);
		evidence.listed_bytes[truth[ordinal]] = CONTEXT_BYTES + held_bytes[ordinal];
	}
	numbering_update(numbering, layouts, all_devices(units), &evidence);
}

TEST(slurms_numbers_may_be_nvmls_or_the_nodes)
{
	static const s32 truths[][2] = {{1, 2}, {5, 6}};
	struct cuda_setup setup = setup_of("0,1", "1,2");
	g_autoptr(GArray) units = machine(UNKNOWN);
	struct numbering numbering;

	for (size_t i = 0; i < G_N_ELEMENTS(truths); i++) {
		numbering_open(&numbering);
		survey(&numbering, &setup, units, truths[i], (s64[]){0, MIB}, 2);
		assert_int_equal(numbering.ordinals[1].device, truths[i][1]);
	}
}

TEST(a_container_counts_its_own_nodes)
{
	struct cuda_setup setup = setup_of(NULL, NULL);
	g_autoptr(GArray) units = machine(UNKNOWN);
	struct numbering numbering;

	setup.present.has[1] = setup.present.has[4] = true;
	numbering_open(&numbering);
	survey(&numbering, &setup, units, (s32[]){3, 6}, (s64[]){MIB, MIB}, 2);
	assert_int_equal(numbering.ordinals[0].device, 3);
	assert_int_equal(numbering.ordinals[1].device, 6);
}

/* The program reversed the order for CUDA's start, and then put its variable back. */
TEST(sizes_take_back_a_number_and_the_setup_does_not_restore_it)
{
	static const s32 truth[] = {1, 0};
	struct cuda_setup setup = setup_of("0,1", NULL);
	g_autoptr(GArray) units = machine(UNKNOWN);
	struct numbering numbering;

	numbering_open(&numbering);
	survey(&numbering, &setup, units, truth, (s64[]){MIB, MIB}, 2);
	for (u32 i = 0; i < 2; i++)
		survey(&numbering, &setup, units, truth, (s64[]){GIB, MIB}, 2);
	for (u32 i = 0; i < 4; i++) {
		assert_int_equal(numbering.ordinals[0].device, 1);
		assert_int_equal(numbering.ordinals[1].device, 0);
		survey(&numbering, &setup, units, truth, (s64[]){MIB, MIB}, 2);
	}
}

TEST(one_survey_that_disagrees_changes_nothing)
{
	struct cuda_setup setup = setup_of("0,1", NULL);
	g_autoptr(GArray) units = machine(UNKNOWN);
	struct numbering numbering;

	numbering_open(&numbering);
	for (u32 i = 0; i < 6; i++) {
		survey(&numbering, &setup, units, (s32[]){i % 2, !(i % 2)}, (s64[]){GIB, MIB}, 2);
		assert_int_equal(numbering.ordinals[0].device, 0);
	}
}

static char *join(const s32 *numbers, u32 count)
{
	GString *text = g_string_new(NULL);

	for (u32 i = 0; i < count; i++)
		g_string_append_printf(text, "%s%d", i ? "," : "", numbers[i]);
	return g_string_free(text, FALSE);
}

/* Returns how many GPUs a random cgroup allows, and lists them in the order that CUDA counts. */
static u32 confine(GRand *random, s32 faster, s32 reach[GPUS])
{
	device_set allowed = g_rand_int_range(random, 1, 1 << GPUS);
	u32 count = 0;

	if (allowed & device_set_of(faster))
		reach[count++] = faster;
	for (EACH_DEVICE(device, allowed & ~device_set_of(faster)))
		reach[count++] = device;
	return count;
}

/* Any cgroup, any order in the variable, set at any time, with one model or two. */
TEST(on_random_machines_no_number_is_wrong_and_a_leak_gets_its_own)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(6);

	for (u32 round = 0; round < 3000; round++) {
		s32 faster = g_rand_int_range(random, -GPUS, GPUS), reach[GPUS], truth[GPUS];
		s32 indices[GPUS] = {0, 1, 2, 3, 4, 5, 6, 7};
		u32 reached = confine(random, faster, reach);
		u32 count = g_rand_int_range(random, 1, (s32)reached + 1);
		u32 leaking = g_rand_int_range(random, 0, (s32)count);
		g_autoptr(GArray) units = machine(faster);
		g_autofree char *unused = join(indices, count);
		struct cuda_setup setup = setup_of(unused, NULL);
		struct numbering numbering;
		s64 held_bytes[GPUS];

		for (u32 i = 0; i < count; i++) {
			u32 other = g_rand_int_range(random, (s32)i, (s32)reached);
			s32 index = indices[other];

			indices[other] = indices[i];
			indices[i] = index;
			truth[i] = reach[index];
			held_bytes[i] = (s64[]){UNKNOWN, 0, MIB, GIB}[g_rand_int(random) % 4];
		}
		g_autofree char *visible = join(indices, count);

		(round % 2 ? &setup.at_start : &setup.current)->visible = visible;
		for (u32 i = 0; i < reached; i++)
			setup.open.has[GPUS - 1 - reach[i]] = true;
		numbering_open(&numbering);
		for (held_bytes[leaking] = MIB; held_bytes[leaking] < 50 * MIB;
		     held_bytes[leaking] += 8 * MIB) {
			survey(&numbering, &setup, units, truth, held_bytes, count);
			for (u32 i = 0; i < count; i++)
				if (numbering.ordinals[i].device != UNKNOWN)
					assert_int_equal(numbering.ordinals[i].device, truth[i]);
		}
		assert_int_equal(numbering.ordinals[leaking].device, truth[leaking]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(slurms_numbers_may_be_nvmls_or_the_nodes),
		cmocka_unit_test(a_container_counts_its_own_nodes),
		cmocka_unit_test(sizes_take_back_a_number_and_the_setup_does_not_restore_it),
		cmocka_unit_test(one_survey_that_disagrees_changes_nothing),
		cmocka_unit_test(on_random_machines_no_number_is_wrong_and_a_leak_gets_its_own),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
