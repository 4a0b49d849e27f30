/* Finds a notebook cell's number in the IPython shell's compiler, and its text in linecache. */
#include "runtime/cpython/notebook_cells.h"

#include <fnmatch.h>

#include "runtime/cpython/lookup_by_name.h"

#define MAX_ENTRIES (1 << 16)
#define MAX_LINES 4096
#define MAX_LINE_CHARACTERS 512
/* The index of the lines in a linecache entry, which is (size, mtime, lines, name). */
#define LINES_ITEM 2
#define TERMINAL_PREFIX "<ipython-input-"

bool ipython_is_namespace(struct python_heap *heap, u64 dict)
{
	return python_find_global(heap, dict, "_oh", PYTHON_FIRST_GLOBALS) &&
	       python_find_global(heap, dict, "get_ipython", PYTHON_FIRST_GLOBALS);
}

bool ipython_defines(const char *name)
{
	static const char *const names[] = {"In",  "get_ipython", "exit", "quit", "open",
					    "_ih", "_oh",         "_dh",  NULL};
	const char *rest = name + strspn(name, "_");

	rest += strspn(rest, "i");
	return g_strv_contains(names, name) ||
	       (name[0] == '_' && !rest[strspn(rest, "0123456789")]);
}

bool ipython_is_cell(const char *file)
{
	return g_str_has_prefix(file, TERMINAL_PREFIX) ||
	       !fnmatch("*/ipykernel_[0-9]*/[0-9]*.py", file, 0);
}

/* Looks up a module in sys.modules, then each further name in turn. `names` ends with NULL. */
static u64 follow(struct python_heap *heap, const char *const *names)
{
	u64 at = python_find_module(heap, *names++);

	for (; at && *names; names++)
		at = python_find_global(heap, at, *names, MAX_ENTRIES);
	return at;
}

char *ipython_cell_name(struct python_heap *heap, const char *file)
{
	const char *path[] = {"IPython.core.interactiveshell",
			      "InteractiveShell",
			      "_instance",
			      "compile",
			      "_filename_map",
			      file,
			      NULL};
	struct python_object object;
	s64 number;

	if (g_str_has_prefix(file, TERMINAL_PREFIX))
		number = g_ascii_strtoll(file + strlen(TERMINAL_PREFIX), NULL, 10);
	else if (!python_heap_object(heap, follow(heap, path), &object) ||
		 !python_read_integer(heap, &object, &number))
		return NULL;
	return g_strdup_printf("In[%" PRId64 "]", number);
}

struct cell_reading {
	const struct python_heap *heap;
	GString *text;
};

static void append_line(void *context, const struct python_edge *edge)
{
	const struct cell_reading *reading = context;
	g_autofree char *line = cpython_read_string(reading->heap->layout, &reading->heap->memory,
						    edge->child, MAX_LINE_CHARACTERS);

	g_string_append_len(reading->text, line ?: "", line ? (gssize)strcspn(line, "\n") : 0);
	g_string_append_c(reading->text, '\n');
}

char *ipython_cell_text(struct python_heap *heap, const char *file)
{
	u64 entry = follow(heap, (const char *[]){"linecache", "cache", file, NULL});
	struct python_object tuple, lines;

	if (!python_heap_object_of(heap, entry, OBJECT_TUPLE, &tuple) || tuple.size <= LINES_ITEM ||
	    !python_heap_object_of(
		    heap,
		    python_heap_word(heap, entry + heap->layout->tuple_items + LINES_ITEM * 8ULL),
		    OBJECT_LIST, &lines))
		return NULL;
	struct cell_reading reading = {heap, g_string_new(NULL)};

	python_visit_items(heap, &lines,
			   &(struct python_visitor){append_line, &reading, .oldest = MAX_LINES});
	return g_string_free(reading.text, FALSE);
}
