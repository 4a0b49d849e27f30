/* Our side of NVML, against its test double. */
#include "target/nvml.h"
#include "tests/unit/nvml_books.h"
#include "tests/unit/unit.h"

static struct nvml *open_double(const char *name, const char *quirk)
{
	g_autofree char *path = double_path(name);

	g_setenv("GPU_DOUBLE_QUIRK", quirk, TRUE);
	return nvml_open(path);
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
			struct nvml *nvml = open_double(drivers[i][0], drivers[i][1]);
			const struct nvml_reading *reading = nvml_read(nvml, false);

			assert_null(reading->problem);
			assert_int_equal(reading->uses->len, count);
			array_for_each(const struct nvml_use, use, reading->uses) {
				assert_int_equal(use->bytes, use->pid * GIB);
				assert_int_equal(use->unit, 2);
			}
			nvml_close(nvml);
		}
	}
}

TEST(all_ones_is_unknown)
{
	struct nvml *nvml = open_double("libnvidia-ml.so.1", "");

	write_books(7, "0 -1");
	assert_int_equal(g_array_index(nvml_read(nvml, false)->uses, struct nvml_use, 0).bytes,
			 UNKNOWN);
	nvml_close(nvml);
}

TEST(a_fresh_reading_is_not_the_cached_one)
{
	struct nvml *nvml = open_double("libnvidia-ml.so.1", "");

	assert_int_equal(nvml_read(nvml, false)->uses->len, 0);
	write_books(7, "0 100");
	assert_int_equal(nvml_read(nvml, true)->uses->len, 1);
	nvml_close(nvml);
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
		struct nvml *nvml = open_double(drivers[i].library, "");
		struct nvml_unit unit =
			g_array_index(nvml_read(nvml, false)->units, struct nvml_unit, 0);

		assert_int_equal(unit.used_bytes, drivers[i].used_bytes);
		assert_int_equal(unit.reserved_bytes, drivers[i].reserved_bytes);
		nvml_close(nvml);
	}
}

TEST(says_why_there_is_nothing)
{
	static const char *const cases[][2] = {{"absent.so", "did not load"},
					       {"libnvidia-ml.so.1", "Driver Not Loaded"}};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct nvml *nvml = open_double(cases[i][0], "no-driver");
		const struct nvml_reading *reading = nvml_read(nvml, false);

		assert_non_null(strstr(reading->problem, cases[i][1]));
		assert_int_equal(reading->units->len, 0);
		nvml_close(nvml);
	}
}

#define WITH_BOOKS(test) cmocka_unit_test_setup_teardown(test, open_books, close_books)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_BOOKS(reads_every_size_of_record),
		WITH_BOOKS(all_ones_is_unknown),
		WITH_BOOKS(a_fresh_reading_is_not_the_cached_one),
		WITH_BOOKS(what_the_driver_reserves_is_not_used),
		WITH_BOOKS(says_why_there_is_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
