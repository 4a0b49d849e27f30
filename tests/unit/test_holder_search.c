/* Which containers count as growing, and in what order, on a double of CPython. */
#include <sys/mman.h>

#include "census/holder_search.h"
#include "census/holder_trend.h"
#include "cpython_double.h"
#include "target/memory_read_cache.h"
#include "unit.h"

/* One length each half second, as a digit. */
static bool grows(const char *lengths)
{
	struct holder_trend trend = {0};

	for (int i = 0; lengths[i]; i++)
		holder_trend_add(&trend, (struct holder_point){i / 2.0, lengths[i] - '0', i});
	return holder_trend_is_growing(&trend);
}

TEST(only_lasting_growth_counts)
{
	assert_true(grows("123456"));
	assert_true(grows("11112222333344"));
	assert_true(grows("1324354657689"));
	assert_false(grows("1234"));
	assert_false(grows("888888888"));
	assert_false(grows("12345555555555"));
	assert_false(grows("1234567812345678"));
	assert_false(grows("1111199999"));
}

struct scene {
	struct cpython_double *image;
	struct holder_search *search;
	u64 globals, tensor, number;
	struct holder_results *results;
};

static int set_up(void **state)
{
	struct scene *scene = *state = g_new0(struct scene, 1);
	struct cpython_double *image = scene->image = double_new(12);

	scene->search = holder_search_open();
	scene->globals = double_main(image);
	scene->tensor = double_object(image, double_type(image, "torch.Tensor", 0), 0, 32);
	scene->number = double_object(image, double_type(image, "float", 0), 0, 32);
	return 0;
}

static int tear_down(void **state)
{
	struct scene *scene = *state;

	holder_results_free(scene->results);
	holder_search_close(scene->search);
	g_free(scene->image);
	g_free(scene);
	return 0;
}

static u64 add_list(struct scene *scene, const char *name, u64 item)
{
	u64 list = double_list(scene->image, item);

	double_put(scene->image, scene->globals, name, list);
	/* A variable is named only if code has its name. */
	double_thread(scene->image, 0,
		      double_frame(scene->image, double_code(scene->image, name, "/app/a.py"), 0));
	return list;
}

/* Steps 1 to 3 are scans, and the rest polls. The leak gains 1 MiB a step. */
static void look(struct scene *scene, int step)
{
	struct remote remote = double_remote(scene->image);
	struct python_heap heap = python_heap_open(
		&scene->image->python.layout, scene->image->python.runtime_address, remote, remote);
	struct search_moment now = {step, step * MIB, .is_leak = true};
	struct python_scan scan;

	if (step <= 3) {
		python_scan_run(&heap, false, &(int){0}, &scan);
		holder_search_compare(scene->search, &heap, &scan, now);
		python_scan_clear(&scan);
	} else {
		holder_search_poll(scene->search, &heap, now);
	}
	python_heap_close(&heap);
	holder_results_free(scene->results);
	scene->results = holder_search_results(scene->search);
}

static void set_length(struct scene *scene, u64 list, u64 length)
{
	double_set(scene->image, list + PYTHON_OBJECT_SIZE, length);
}

static void the_container_that_tracks_the_leak_comes_first(void **state)
{
	struct scene *scene = *state;
	u64 erratic = add_list(scene, "erratic", scene->tensor);
	u64 losses = add_list(scene, "losses", scene->number);
	u64 outputs = add_list(scene, "outputs", scene->tensor);

	for (int step = 1; step <= 11; step++) {
		set_length(scene, erratic, step < 11 ? step : 60);
		set_length(scene, losses, step);
		set_length(scene, outputs, 2 * step);
		look(scene, step);
	}
	const struct holder *first = scene->results->holders;

	assert_int_equal(scene->results->count, 2);
	assert_string_equal(first->name, "__main__.outputs");
	assert_string_equal(first->item_types, "Tensor");
	assert_int_equal(first->items, 22);
	assert_int_equal(first->gained_items, 20);
	assert_int_equal(first->gained_bytes, 10 * MIB);
	assert_float_equal(first->growth_items_per_s, 2, 1e-6);
	assert_float_equal(first->correlation, 1, 1e-6);
}

static void a_library_does_not_get_in_first_by_one_step(void **state)
{
	struct scene *scene = *state;
	struct cpython_double *image = scene->image;
	u64 modules =
		double_get(image, image->interpreter + image->python.layout.interpreter_modules);
	u64 library = double_dict(image), registry = double_list(image, scene->tensor);
	u64 tried = add_list(scene, "tried", scene->tensor);

	double_put(image, library, "registry", registry);
	double_put(image, modules, "library", library);
	for (int step = 1; step <= 12; step++) {
		set_length(scene, registry, (step + 1) / 3);
		set_length(scene, tried, step / 3);
		look(scene, step);
		if (scene->results->count)
			assert_string_equal(scene->results->holders[0].name, "__main__.tried");
	}
	assert_int_equal(scene->results->count, 2);
}

static void numbers_do_not_explain_megabytes(void **state)
{
	struct scene *scene = *state;
	u64 losses = add_list(scene, "losses", scene->number);

	for (int step = 1; step <= 10; step++) {
		set_length(scene, losses, step);
		look(scene, step);
	}
	assert_int_equal(scene->results->count, 0);
	assert_true(scene->results->saw_light);
	assert_float_equal(scene->results->fruitless_s, 9, 1e-6);
}

static void a_bad_read_is_never_reported(void **state)
{
	struct scene *scene = *state;
	u64 outputs = add_list(scene, "outputs", scene->tensor);

	for (int step = 1; step <= 10; step++) {
		set_length(scene, outputs, step < 10 ? step : 1000000); /* beyond its capacity */
		look(scene, step);
	}
	assert_int_equal(scene->results->holders[0].items, 9);
	set_length(scene, outputs, 20);
	double_set(scene->image, outputs, 0); /* freed */
	for (int step = 11; step <= 20; step++)
		look(scene, step);
	assert_int_equal(scene->results->count, 0);
}

TEST(reading_brings_in_no_page)
{
	u8 *pages =
		mmap(NULL, 64 * KIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct page_cache *cache = page_cache_open(getpid(), MIB);
	struct remote remote = page_cache_resident(cache);
	u8 byte = 0, resident[16], expected[16] = {[5] = 1};

	madvise(pages, 64 * KIB, MADV_NOHUGEPAGE);
	pages[5 * 4096] = 42;
	assert_true(remote_read(&remote, (uintptr_t)pages + 5 * 4096, &byte, 1));
	assert_int_equal(byte, 42);
	assert_false(remote_read(&remote, (uintptr_t)pages + 6 * 4096, &byte, 1));
	assert_int_equal(mincore(pages, 64 * KIB, resident), 0);
	assert_memory_equal(resident, expected, sizeof(expected));
	page_cache_close(cache);
	munmap(pages, 64 * KIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_lasting_growth_counts),
		cmocka_unit_test_setup_teardown(the_container_that_tracks_the_leak_comes_first,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(numbers_do_not_explain_megabytes, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_bad_read_is_never_reported, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_library_does_not_get_in_first_by_one_step, set_up,
						tear_down),
		cmocka_unit_test(reading_brings_in_no_page),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
