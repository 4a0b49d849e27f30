/* Walks the heap of tests/workloads/arena_holes.c. Arguments name other builds of it to walk. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "runtime/glibc/arenas.h"
#include "unit.h"

#define PAGE 4096
#define ARENAS 4

struct subject {
	const char *program;
	GPid pid;
	int input, output;
	struct remote process;
	u64 main_arena;
	s64 free_bytes, free_chunks; /* by mallinfo2 */
};

static void ask(struct subject *subject, const char *request)
{
	char answer[64] = "", *rest;

	assert_true(dprintf(subject->input, "%s\n", request) > 0);
	assert_true(read(subject->output, answer, sizeof(answer) - 1) > 0);
	subject->free_bytes = g_ascii_strtoll(answer, &rest, 10);
	subject->free_chunks = g_ascii_strtoll(rest, NULL, 10);
}

static int start(void **state)
{
	struct subject *subject = *state;
	char *argv[] = {(char *)subject->program, NULL};
	struct proc_maps maps;

	assert_true(g_spawn_async_with_pipes(NULL, argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD, NULL,
					     NULL, &subject->pid, &subject->input, &subject->output,
					     NULL, NULL));
	ask(subject, "");
	subject->process = remote_of_process(subject->pid);
	assert_int_equal(proc_read_maps(subject->pid, &maps), 0);
	const char *libc = g_array_index(maps.mappings, struct proc_mapping, 0).path;

	array_for_each(struct proc_mapping, mapping, maps.mappings)
		if (strstr(mapping->path, "/libc.so") || strstr(mapping->path, "/libc-2"))
			libc = mapping->path;
	subject->main_arena = glibc_arenas_find(&subject->process, &maps, libc);
	proc_maps_clear(&maps);
	assert_true(subject->main_arena);
	return 0;
}

static int stop(void **state)
{
	struct subject *subject = *state;

	kill(subject->pid, SIGKILL);
	waitpid(subject->pid, NULL, 0);
	close(subject->input);
	close(subject->output);
	return 0;
}

static s64 total_bytes(const GArray *ranges)
{
	s64 bytes = 0;

	array_for_each(struct address_range, range, ranges)
		bytes += range->end - range->start;
	return bytes;
}

static s64 resident_bytes(pid_t pid, const GArray *ranges)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/pagemap", pid);
	auto_fd int fd = open(path, O_RDONLY);
	s64 bytes = 0;

	array_for_each(struct address_range, range, ranges)
		for (u64 page = range->start / PAGE, entry; page < range->end / PAGE; page++) {
			assert_int_equal(pread(fd, &entry, 8, page * 8), 8);
			bytes += (entry >> 63) * PAGE;
		}
	return bytes;
}

static void agrees_with_mallinfo(void **state)
{
	struct subject *subject = *state;
	g_autoptr(GArray) ranges = array_new(struct address_range);

	assert_int_equal(glibc_arenas_free_pages(&subject->process, subject->main_arena, ranges),
			 0);
	/* Whole pages leave out, on average, one page of each chunk. */
	s64 expected = subject->free_bytes - subject->free_chunks * PAGE;

	assert_true(expected > 40 * MIB);
	assert_in_range(total_bytes(ranges), expected * 0.99, expected * 1.01);
}

static void predicts_what_a_trim_returns(void **state)
{
	struct subject *subject = *state;
	g_autoptr(GArray) trimmable = array_new(struct address_range);
	g_autoptr(GArray) kept = array_new(struct address_range);
	struct memory_usage before, after;

	assert_int_equal(glibc_arenas_walk(&subject->process, subject->main_arena, trimmable, kept),
			 0);
	s64 predicted = resident_bytes(subject->pid, trimmable);

	assert_int_equal(proc_read_usage(subject->pid, &before), 0);
	ask(subject, "trim");
	assert_int_equal(proc_read_usage(subject->pid, &after), 0);
	assert_true(predicted > 40 * MIB);
	assert_in_range(before.resident_bytes - after.resident_bytes, predicted - 4 * PAGE,
			predicted + 4 * PAGE);
	assert_int_equal(resident_bytes(subject->pid, trimmable), 0);
}

static void holds_steady_on_a_busy_heap(void **state)
{
	struct subject *subject = *state;
	int consistent = 0;

	ask(subject, "churn");
	for (int i = 0; i < 100; i++) {
		g_autoptr(GArray) ranges = array_new(struct address_range);

		if (glibc_arenas_free_pages(&subject->process, subject->main_arena, ranges))
			continue;
		consistent++;
		assert_in_range(total_bytes(ranges), subject->free_bytes / 2,
				subject->free_bytes * 1.1);
	}
	assert_true(consistent >= 50);
}

static bool count_read(const struct remote *self, u64 address, void *out, size_t size)
{
	struct subject *subject = self->context;

	subject->free_chunks--;
	return remote_read(&subject->process, address, out, size);
}

static void reads_each_chunk_at_most_once(void **state)
{
	struct subject *subject = *state;
	struct remote counting = {.read = count_read, .context = subject};
	g_autoptr(GArray) ranges = array_new(struct address_range);

	assert_int_equal(glibc_arenas_free_pages(&counting, subject->main_arena, ranges), 0);
	assert_true(subject->free_chunks >= -2 * ARENAS);
	assert_int_equal(glibc_arenas_free_pages(&counting, subject->main_arena + 16, ranges),
			 -EAGAIN);
}

static int test_program(const char *program)
{
	struct subject subject = {.program = program};
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_prestate_setup_teardown(agrees_with_mallinfo, start, stop,
							 &subject),
		cmocka_unit_test_prestate_setup_teardown(predicts_what_a_trim_returns, start, stop,
							 &subject),
		cmocka_unit_test_prestate_setup_teardown(holds_steady_on_a_busy_heap, start, stop,
							 &subject),
		cmocka_unit_test_prestate_setup_teardown(reads_each_chunk_at_most_once, start, stop,
							 &subject),
	};

	return cmocka_run_group_tests_name(program, tests, NULL, NULL);
}

int main(int argc, char **argv)
{
	g_autofree char *folder = g_path_get_dirname(argv[0]);
	g_autofree char *dynamic = g_build_filename(folder, "arena_holes.dynamic", NULL);
	g_autofree char *fixed = g_build_filename(folder, "arena_holes.static", NULL);
	int failures = test_program(dynamic) + test_program(fixed);

	for (int i = 1; i < argc; i++)
		failures += test_program(argv[i]);
	return failures;
}
