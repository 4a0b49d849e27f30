/* What is hard to arrange in a real interpreter: races, dead objects, and broken native stacks. */
#include "cpython_double.h"
#include "runtime/cpython/resolve_frames.h"
#include "unit.h"

#define MAIN 0x1000
#define WORKER 0x2000

struct thread {
	u64 pthread;
	struct python_thread_cache cache;
	struct python_stack stack;
};

static const struct python_stack *unwind(struct cpython_double *image, struct thread *thread)
{
	struct remote remote = double_remote(image);
	struct python_process process;

	cpython_describe(&image->python, 0, &process);
	python_unwind(&remote, &process, &thread->cache, thread->pthread, &(__u64){0},
		      &thread->stack);
	return &thread->stack;
}

static u64 frame_of(struct cpython_double *image, const char *name)
{
	return double_frame(image, double_code(image, name, "/app/a.py"), 0);
}

TEST(a_state_is_found_once_its_thread_has_bound_it)
{
	for (u32 minor = 9; minor <= 14; minor++) {
		g_autofree struct cpython_double *image = double_new(minor);
		struct thread worker = {.pthread = WORKER};

		double_thread(image, MAIN, frame_of(image, "main"));
		assert_true(unwind(image, &worker)->inferred);
		u64 unbound = double_thread(image, 0, 0);

		assert_true(unwind(image, &worker)->inferred);
		double_bind(image, unbound, WORKER);
		double_run(image, unbound, frame_of(image, "work"));
		assert_false(unwind(image, &worker)->inferred);
		assert_int_equal(worker.stack.depth, 1);
	}
}

TEST(a_parent_does_not_take_the_state_that_it_made_for_its_child)
{
	g_autofree struct cpython_double *image = double_new(10);
	struct thread parent = {.pthread = MAIN};

	double_thread(image, MAIN, frame_of(image, "main"));
	double_thread(image, MAIN, 0);
	assert_int_equal(unwind(image, &parent)->depth, 1);
	assert_false(parent.stack.inferred);
}

TEST(a_thread_without_a_state_does_not_search_again)
{
	g_autofree struct cpython_double *image = double_new(12);
	struct thread native = {.pthread = WORKER};

	for (u64 i = 0; i < 40; i++)
		double_thread(image, MAIN + i, 0);
	assert_int_equal(unwind(image, &native)->depth, 0);
	image->read_count = 0;
	unwind(image, &native);
	assert_in_range(image->read_count, 1, 8);
}

TEST(a_cycle_of_frames_ends_as_truncated)
{
	g_autofree struct cpython_double *image = double_new(11);
	struct thread thread = {.pthread = MAIN};
	u64 frame = frame_of(image, "spin");

	double_set(image, frame + image->python.layout.stack.frame_previous, frame);
	double_thread(image, MAIN, frame);
	assert_true(unwind(image, &thread)->truncated);
	assert_int_equal(thread.stack.depth, MAX_PYTHON_FRAMES);
}

TEST(a_code_object_that_has_gone_never_gets_the_name_of_its_successor)
{
	g_autofree struct cpython_double *image = double_new(11);
	const struct python_layout *layout = &image->python.layout.stack;
	struct catalog *catalog = catalog_open();
	struct python_symbols *symbols =
		python_symbols_open(catalog, &image->python, 0, double_remote(image), NULL);
	struct thread thread = {.pthread = MAIN};
	u64 code = double_code(image, "one", "<a>");

	double_thread(image, MAIN, double_frame(image, code, 0));
	struct python_stack first = *unwind(image, &thread);

	double_spell(image, double_get(image, code + layout->code_name), "two");
	struct python_stack second = *unwind(image, &thread);

	double_spell(image, double_get(image, code + layout->code_file), "<b>");
	struct python_stack third = *unwind(image, &thread);

	assert_int_not_equal(first.hash, second.hash);
	assert_int_not_equal(second.hash, third.hash);
	assert_null(python_symbols_resolve(symbols, first.frames, false)->function);
	assert_null(python_symbols_resolve(symbols, second.frames, false)->function);
	double_set(image, code, DOUBLE_BASE); /* freed: its count is now the allocator's link */
	assert_null(python_symbols_resolve(symbols, third.frames, false)->function);
	double_set(image, code, 1);
	assert_string_equal(python_symbols_resolve(symbols, third.frames, false)->function, "two");
	python_symbols_close(symbols);
	catalog_close(catalog);
}

/* `natives` has an E for each eval frame; native i has sp 1000 * (i + 1). */
static void check_splice(u32 minor, const char *natives, const u64 *entries, bool inferred,
			 const char *expected)
{
	struct cpython python = {.layout.stack.minor = minor};
	struct native_place places[10];
	struct python_frame frames[10];
	s32 before[10];
	char got[11] = "";

	for (size_t i = 0; natives[i]; i++)
		places[i] = (struct native_place){1000 * (i + 1), natives[i] == 'E'};
	for (size_t i = 0; expected[i]; i++)
		frames[i] = (struct python_frame){.entry = entries[i]};
	python_splice(&python, places, strlen(natives), frames, strlen(expected), inferred, before);
	for (size_t i = 0; expected[i]; i++)
		got[i] = (char)('0' + before[i]);
	assert_string_equal(got, expected);
}

TEST(frames_go_inside_the_eval_call_that_runs_them)
{
	check_splice(9, "..E.E.", (u64[]){1, 1}, false, "24");
	check_splice(11, "..E.E.", (u64[]){0, 1, 1}, false, "224");
	check_splice(11, "E.E.E.", (u64[]){1, 1}, false, "24");     /* not yet linked */
	check_splice(11, "..E.", (u64[]){1, 0, 1}, false, "244");   /* the natives ran out */
	check_splice(11, "..E.E.", (u64[]){1, 0, 0}, false, "244"); /* the Python frames did */
	check_splice(11, "..E.", (u64[]){1, 1}, true, "44");
	check_splice(11, "", (u64[]){1}, false, "0");
}

TEST(from_3_12_addresses_decide)
{
	check_splice(12, "E.E.E.", (u64[]){0, 3500, 5500}, false, "224");
	check_splice(14, "......", (u64[]){3500, 5500}, false, "24"); /* it calls by tail calls */
	check_splice(13, "..E", (u64[]){3500, 900000}, false, "23");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_state_is_found_once_its_thread_has_bound_it),
		cmocka_unit_test(a_parent_does_not_take_the_state_that_it_made_for_its_child),
		cmocka_unit_test(a_thread_without_a_state_does_not_search_again),
		cmocka_unit_test(a_cycle_of_frames_ends_as_truncated),
		cmocka_unit_test(a_code_object_that_has_gone_never_gets_the_name_of_its_successor),
		cmocka_unit_test(frames_go_inside_the_eval_call_that_runs_them),
		cmocka_unit_test(from_3_12_addresses_decide),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
