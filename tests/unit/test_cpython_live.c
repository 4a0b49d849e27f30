/* The unwinder, as host code, and the scan, against what real interpreters say of themselves. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "bpf/python_unwind.h"
#include "runtime/cpython/find_containers.h"
#include "runtime/cpython/newest_items.h"
#include "runtime/cpython/resolve_frames.h"
#include "target/memory_read_cache.h"
#include "unit.h"

struct subject {
	char *program;
	GPid pid;
	int input_fd;
	GPtrArray *records; /* char **: the lines that it printed, split at tabs */
	struct cpython python;
};

static u64 number(const char *text)
{
	return g_ascii_strtoull(text, NULL, 10);
}

static int start(void **state)
{
	struct subject *subject = *state;
	char *arguments[] = {subject->program, "-BXutf8", "tests/workloads/python_shapes.py", NULL};
	__u64 debug_offsets[CPYTHON_DEBUG_WORDS] = {0};
	char line[4096], **record = NULL;
	int output_fd;

	if (!g_spawn_async_with_pipes(NULL, arguments, NULL, G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL,
				      &subject->pid, &subject->input_fd, &output_fd, NULL, NULL))
		return 0;
	FILE *output = fdopen(output_fd, "r");

	subject->records = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
	while (!record || strcmp(record[0], "ready") != 0) {
		assert_non_null(fgets(line, sizeof(line), output));
		g_ptr_array_add(subject->records, record = g_strsplit(g_strchomp(line), "\t", -1));
	}
	fclose(output);
	struct remote remote = remote_of_process(subject->pid);

	subject->python.supported = true;
	subject->python.runtime_address = number(record[2]);
	subject->python.code_type_address = number(record[3]);
	remote_read(&remote, number(record[2]), debug_offsets, sizeof(debug_offsets));
	assert_true(cpython_layout_of(number(record[1]), debug_offsets, &subject->python.layout));
	return 0;
}

static int stop(void **state)
{
	struct subject *subject = *state;

	if (subject->records) {
		kill(subject->pid, SIGKILL);
		waitpid(subject->pid, NULL, 0);
		close(subject->input_fd);
		g_ptr_array_unref(g_steal_pointer(&subject->records));
	}
	return 0;
}

static bool is_record(const struct subject *subject, u32 index, const char *kind)
{
	return !strcmp(((char **)subject->records->pdata[index])[0], kind);
}

static void check_thread(const struct subject *subject, u32 first, struct python_symbols *symbols)
{
	struct remote remote = remote_of_process(subject->pid);
	struct python_thread_cache cache = {0}, stranger = {0};
	struct python_process process;
	struct python_stack own, borrowed;
	__u64 last_active = 0;
	u32 depth = 0;

	cpython_describe(&subject->python, 0, &process);
	python_unwind(&remote, &process, &cache,
		      number(((char **)subject->records->pdata[first])[1]), &last_active, &own);
	while (is_record(subject, first + 1 + depth, "frame"))
		depth++;
	assert_int_equal(own.depth, MIN(depth, MAX_PYTHON_FRAMES));
	assert_int_equal(own.truncated, depth > MAX_PYTHON_FRAMES);
	assert_false(own.inferred);
	for (u32 i = 0; i < own.depth; i++) {
		const struct frame *frame = python_symbols_resolve(symbols, &own.frames[i], false);
		char **expected = subject->records->pdata[first + 1 + i];

		assert_string_equal(frame->function, expected[1]);
		assert_string_equal(frame->file, expected[2]);
		assert_int_equal(frame->line, number(expected[3]));
	}
	python_unwind(&remote, &process, &stranger, 1, &last_active, &borrowed);
	assert_true(borrowed.inferred);
	assert_int_equal(borrowed.depth, own.depth);
	assert_memory_equal(borrowed.frames, own.frames, own.depth * sizeof(*own.frames));
	assert_int_not_equal(borrowed.hash, own.hash);
}

static void check_stacks(const struct subject *subject)
{
	struct catalog *catalog = catalog_open();
	struct python_symbols *symbols = python_symbols_open(catalog, &subject->python, 0,
							     remote_of_process(subject->pid), NULL);
	u32 thread_count = 0;

	for (u32 i = 0; i < subject->records->len; i++) {
		if (is_record(subject, i, "thread")) {
			check_thread(subject, i, symbols);
			thread_count++;
		}
	}
	assert_int_equal(thread_count, 3);
	python_symbols_close(symbols);
	catalog_close(catalog);
}

static char *describe(struct python_heap *heap, const struct python_scan *scan,
		      const struct scan_container *container)
{
	struct python_object object;
	struct python_path path;

	if (!container->length || !python_scan_path(heap, scan, container->node, &path))
		return g_strdup("");
	g_autofree char *name = path.name;

	assert_true(python_heap_object(heap, python_scan_node(scan, container->node)->address,
				       &object));
	struct python_sample newest = python_sample_newest(heap, &object);

	return g_strdup_printf("holder|%s|%s|%" PRId64 "|%s", name, python_type_label(object.type),
			       container->length, newest.types);
}

static void check_containers(const struct subject *subject)
{
	struct page_cache *cache = page_cache_open(subject->pid, 16 * MIB);
	struct python_heap heap =
		python_heap_open(&subject->python.layout, subject->python.runtime_address,
				 page_cache_resident(cache), page_cache_direct(cache));
	g_autoptr(GHashTable) found = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GString) missing = g_string_new(NULL);
	struct python_scan scan;
	u32 expected_count = 0;

	python_scan_run(&heap, false, &(int){0}, &scan);
	assert_false(scan.partial);
	array_for_each(const struct scan_container, container, scan.containers)
		g_hash_table_add(found, describe(&heap, &scan, container));
	for (u32 i = 0; i < subject->records->len; i++) {
		g_autofree char *expected = g_strjoinv("|", subject->records->pdata[i]);

		expected_count += is_record(subject, i, "holder");
		if (is_record(subject, i, "holder") && !g_hash_table_contains(found, expected))
			g_string_append_printf(missing, "%s\n", expected);
	}
	python_scan_clear(&scan);
	python_heap_close(&heap);
	page_cache_close(cache);
	assert_string_equal(missing->str, "");
	assert_true(expected_count > 20);
}

static void reads_the_interpreter(void **state)
{
	const struct subject *subject = *state;

	if (!subject->records) {
		print_message("needs %s (scripts/environments.sh, with micromamba)\n",
			      subject->program);
		skip();
	}
	check_stacks(subject);
	check_containers(subject);
}

/* Arguments name other interpreters to check. */
int main(int argc, char **argv)
{
	const char *envs = g_getenv("MEMLEAK_ENVS") ?: "/var/cache/memleak-gpu/envs";
	g_autoptr(GPtrArray) programs = g_ptr_array_new_with_free_func(g_free);
	int failures = 0;

	g_ptr_array_add(programs, g_strdup("/usr/bin/python3"));
	for (int minor = CPYTHON_OLDEST_MINOR; minor <= CPYTHON_NEWEST_MINOR; minor++)
		g_ptr_array_add(programs, g_strdup_printf("%s/python3.%d/bin/python", envs, minor));
	g_ptr_array_add(programs, g_strdup_printf("%s/python3.%dt/bin/python", envs,
						  CPYTHON_FREE_THREADED_MINOR));
	for (int i = 1; i < argc; i++)
		g_ptr_array_add(programs, g_strdup(argv[i]));
	for (u32 i = 0; i < programs->len; i++) {
		struct subject subject = {.program = programs->pdata[i]};
		const struct CMUnitTest tests[] = {
			{subject.program, reads_the_interpreter, start, stop, &subject},
		};

		failures += cmocka_run_group_tests(tests, NULL, NULL);
	}
	return failures;
}
