/*
 * CPython's structures, torn. The input picks a version, then overwrites words of a sound image,
 * between the steps of unwinding, naming, scanning and polling it.
 */
#include "../unit/cpython_double.h"
#include "base/byte_reader.h"
#include "census/holder_search.h"
#include "runtime/cpython/resolve_frames.h"

#define PTHREAD 0x1000

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static u64 add_object(struct cpython_double *image, u64 globals, const char *type_name, u64 flags)
{
	u64 object = double_object(image, double_type(image, type_name, flags), 1, 160);

	double_put(image, globals, type_name, object);
	return object;
}

static void add_containers(struct cpython_double *image, u64 globals, u64 list)
{
	u64 items = double_get(image, list + CPYTHON_LIST_ITEMS);
	u64 set = add_object(image, globals, "set", 0);
	u64 deque = add_object(image, globals, "collections.deque", 0);
	u64 cache = add_object(image, globals, "functools._lru_cache_wrapper", 0);
	u64 local = add_object(image, globals, "_thread._local", 0);

	double_set(image, set + CPYTHON_SET_USED, 2);
	double_set(image, set + CPYTHON_SET_MASK, 7);
	double_set(image, set + CPYTHON_SET_TABLE, items);
	double_set(image, deque + CPYTHON_DEQUE_LEFT_BLOCK, items);
	double_set(image, deque + CPYTHON_DEQUE_RIGHT_BLOCK, items);
	double_set(image, cache + CPYTHON_LRU_CACHE_DICT, globals);
	double_set(image, local + CPYTHON_LOCAL_DICTS, globals);
}

static void add_callables(struct cpython_double *image, u64 globals, u64 code)
{
	const struct cpython_layout *layout = &image->python.layout;
	u64 function = add_object(image, globals, "function", 0);
	u64 cell = add_object(image, globals, "cell", 0);
	u64 generator = add_object(image, globals, "generator", 0);

	add_object(image, globals, "Model",
		   CPYTHON_FLAG_HEAP_TYPE | CPYTHON_FLAG_MANAGED_DICT | CPYTHON_FLAG_INLINE_VALUES |
			   CPYTHON_FLAG_COLLECTED);
	double_set(image, cell + CPYTHON_CELL_VALUE, double_list(image, code));
	double_set(image, function + layout->function_code, code);
	double_set(image, function + layout->function_closure, double_tuple(image, cell));
	double_set(image, function + layout->function_defaults, double_tuple(image, cell));
	double_set(image, generator + layout->generator_frame + layout->stack.frame_code, code);
}

/* Returns a list that is to grow. */
static u64 populate(struct cpython_double *image)
{
	u64 globals = double_main(image), inner = double_dict(image);
	u64 code = double_code(image, "work", "/app/a.py");
	u64 frame = double_frame(image, code, double_frame(image, code, 0));
	u64 list = double_list(image, double_string(image, "item"));

	double_put(image, globals, "results", list);
	double_put(image, globals, "inner", inner);
	add_containers(image, globals, list);
	add_callables(image, inner, code);
	double_set(image, frame + image->python.layout.stack.frame_variables,
		   double_list(image, inner));
	double_thread(image, PTHREAD, frame);
	double_thread(image, 0, 0);
	return list;
}

static void tear(struct cpython_double *image, struct reader *input)
{
	for (u64 count = reader_uint(input, 1); count && reader_left(input); count--) {
		u64 word_count = image->used_bytes / 8;
		u64 at = DOUBLE_BASE + reader_uint(input, 2) % word_count * 8;
		u64 how = reader_uint(input, 1) % 4, value = reader_uint(input, how ? 2 : 8);
		u64 other = DOUBLE_BASE + value % word_count * 8;

		double_set(image, at,
			   how == 2   ? other
			   : how == 3 ? double_get(image, other)
				      : value);
	}
}

static void unwind(struct cpython_double *image, struct python_symbols *symbols,
		   struct python_thread_cache *cache, u64 pthread)
{
	struct remote remote = double_remote(image);
	struct native_place natives[] = {{DOUBLE_BASE, true}, {DOUBLE_BASE + 8 * KIB, true}};
	struct python_process process;
	struct python_stack stack;
	s32 before[MAX_PYTHON_FRAMES];

	cpython_describe(&image->python, 0, &process);
	python_unwind(&remote, &process, cache, pthread, &(__u64){0}, &stack);
	python_splice(&image->python, natives, G_N_ELEMENTS(natives), stack.frames, stack.depth,
		      stack.inferred, before);
	for (u32 i = 0; i < stack.depth; i++) {
		g_assert(before[i] >= (i ? before[i - 1] : 0) && before[i] <= 2);
		python_symbols_resolve(symbols, &stack.frames[i], stack.inferred);
	}
}

static void look(struct cpython_double *image, struct holder_search *search, int step)
{
	struct remote remote = double_remote(image);
	struct python_heap heap = python_heap_open(&image->python.layout,
						   image->python.runtime_address, remote, remote);
	struct search_moment now = {.time_s = step, .bytes = step * KIB, .is_leak = true};
	struct python_scan scan;

	if (step <= 2) {
		python_scan_run(&heap, false, &(int){0}, &scan);
		holder_search_compare(search, &heap, &scan, now);
		array_for_each(const struct scan_container, container, scan.containers) {
			struct python_path path;

			if (step == 2 && python_scan_path(&heap, &scan, container->node, &path))
				g_free(path.name);
		}
		python_scan_clear(&scan);
	} else {
		holder_search_poll(search, &heap, now);
	}
	python_heap_close(&heap);
	holder_results_free(holder_search_results(search));
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct reader input = reader_of(data, size);
	u32 minor = CPYTHON_OLDEST_MINOR +
		    reader_uint(&input, 1) % (CPYTHON_NEWEST_MINOR - CPYTHON_OLDEST_MINOR + 1);
	g_autofree struct cpython_double *image = double_new(minor);
	g_autoptr(GBytes) lines = g_bytes_new_static(data, size);
	struct catalog *catalog = catalog_open();
	struct python_symbols *symbols =
		python_symbols_open(catalog, &image->python, 0, double_remote(image), NULL);
	struct holder_search *search = holder_search_open();
	struct python_thread_cache caches[2] = {0};
	u64 list = populate(image);

	cpython_line_at(minor, lines, 1, (s32)size * 4);
	for (int step = 1; step <= 6; step++) {
		double_set(image, list + PYTHON_OBJECT_SIZE, step);
		tear(image, &input);
		unwind(image, symbols, &caches[step % 2], PTHREAD + step % 2);
		look(image, search, step);
	}
	holder_search_close(search);
	python_symbols_close(symbols);
	catalog_close(catalog);
	return 0;
}
