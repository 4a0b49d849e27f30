/* The monitor of GPUs, through its helper process, against the test double of NVML. */
#include "target/gpu_monitor.h"
#include "tests/unit/nvml_books.h"
#include "tests/unit/unit.h"

static struct gpu_monitor *open_double(const char *name, const char *quirk)
{
	choose_double(name);
	g_setenv("GPU_DOUBLE_QUIRK", quirk, TRUE);
	return gpu_monitor_open(TEST_PATIENCE_NS);
}

/* 70 is more than fit in the first buffer. */
TEST(reads_every_size_of_record)
{
	static const char *const drivers[][2] = {{"libnvidia-ml-old.so", ""},
						 {"libnvidia-ml.so.1", ""},
						 {"libnvidia-ml.so.1", "wide"}};

	for (u32 count = 1; count <= 70; count++) {
		g_autofree char *line = g_strdup_printf("2 %lld", count * GIB);

		write_books(count, line);
		for (size_t i = 0; (count < 5 || count == 70) && i < G_N_ELEMENTS(drivers); i++) {
			struct gpu_monitor *monitor = open_double(drivers[i][0], drivers[i][1]);
			const struct gpu_survey *survey = gpu_monitor_read(monitor, false);

			assert_string_equal(survey->problem, "");
			assert_int_equal(survey->uses->len, count);
			array_for_each(const struct gpu_use, use, survey->uses) {
				assert_int_equal(use->bytes, use->pid * GIB);
				assert_int_equal(use->unit, 2);
			}
			gpu_monitor_close(monitor);
		}
	}
}

TEST(all_ones_is_unknown)
{
	struct gpu_monitor *monitor = open_double("libnvidia-ml.so.1", "");

	write_books(7, "0 -1");
	assert_int_equal(
		g_array_index(gpu_monitor_read(monitor, false)->uses, struct gpu_use, 0).bytes,
		UNKNOWN);
	gpu_monitor_close(monitor);
}

TEST(a_fresh_reading_is_not_the_cached_one)
{
	struct gpu_monitor *monitor = open_double("libnvidia-ml.so.1", "");

	assert_int_equal(gpu_monitor_read(monitor, false)->uses->len, 0);
	write_books(7, "0 100");
	assert_int_equal(gpu_monitor_read(monitor, true)->uses->len, 1);
	gpu_monitor_close(monitor);
}

TEST(what_the_driver_reserves_is_not_used)
{
	static const struct {
		const char *library;
		s64 used_bytes, reserved_bytes;
	} drivers[] = {{"libnvidia-ml.so.1", GIB, DOUBLE_RESERVED_BYTES},
		       {"libnvidia-ml-old.so", GIB + DOUBLE_RESERVED_BYTES, 0}};

	write_books(7, "0 1073741824");
	for (size_t i = 0; i < G_N_ELEMENTS(drivers); i++) {
		struct gpu_monitor *monitor = open_double(drivers[i].library, "");
		struct gpu_unit unit =
			g_array_index(gpu_monitor_read(monitor, false)->units, struct gpu_unit, 0);

		assert_int_equal(unit.used_bytes, drivers[i].used_bytes);
		assert_int_equal(unit.reserved_bytes, drivers[i].reserved_bytes);
		gpu_monitor_close(monitor);
	}
}

TEST(says_why_there_is_nothing)
{
	static const char *const cases[][2] = {{"absent.so", "did not load"},
					       {"libnvidia-ml.so.1", "Driver Not Loaded"}};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct gpu_monitor *monitor = open_double(cases[i][0], "no-driver");
		const struct gpu_survey *survey = gpu_monitor_read(monitor, false);

		assert_non_null(strstr(survey->problem, cases[i][1]));
		assert_int_equal(survey->units->len, 0);
		gpu_monitor_close(monitor);
	}
}

TEST(unused_devices_keep_their_names_and_lose_their_figures)
{
	struct gpu_monitor *monitor = open_double("libnvidia-ml.so.1", "");
	const struct gpu_survey *survey = gpu_monitor_latest(monitor);

	write_books(7, "0 100");
	gpu_monitor_read(monitor, false);
	gpu_monitor_close_if_unused(monitor);
	assert_int_equal(survey->uses->len, 1);
	gpu_monitor_close_if_unused(monitor);
	assert_int_equal(survey->uses->len, 0);
	assert_int_equal(survey->units->len, strlen(double_reach()));
	assert_int_equal(g_array_index(survey->units, struct gpu_unit, 0).used_bytes, UNKNOWN);
	while (!gpu_monitor_read(monitor, false)->asked_ns)
		g_usleep(1000);
	assert_int_equal(survey->uses->len, 1);
	gpu_monitor_close(monitor);
}

#define WITH_BOOKS(test) cmocka_unit_test_setup_teardown(test, open_books, close_tracker)

int main(G_GNUC_UNUSED int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		WITH_BOOKS(reads_every_size_of_record),
		WITH_BOOKS(all_ones_is_unknown),
		WITH_BOOKS(a_fresh_reading_is_not_the_cached_one),
		WITH_BOOKS(what_the_driver_reserves_is_not_used),
		WITH_BOOKS(says_why_there_is_nothing),
		WITH_BOOKS(unused_devices_keep_their_names_and_lose_their_figures),
	};

	if (gpu_helper_is_called(argv))
		return serve_chosen_double();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
