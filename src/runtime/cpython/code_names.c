/*
 * Collects the identifiers that appear in a job's Python code. It reads the code objects of the
 * running frames, of the user's modules, and of the modules and classes that reference paths lead
 * through. Reading every library would take seconds in a job that uses PyTorch. CPython frees the
 * top-level code of a module or a notebook cell once it has run, so their source text is read too.
 */
#include "runtime/cpython/code_names.h"

#include "runtime/cpython/lookup_by_name.h"
#include "runtime/cpython/roots.h"

/* With these limits, the search uses at most 4 MiB, plus the text of one source file. */
#define MAX_NAMES (190 << 10)
#define MAX_NAMESPACES (45 << 10)
#define RECENT_SLOTS (1 << 15)
#define MAX_VISITS (1 << 20)
#define MAX_SOURCE_BYTES (16 * MIB)
#define MAX_FILE_BYTES (2 * MIB)
#define MAX_PATH_CHARACTERS 4096
#define MAX_ENTRIES (1 << 16)
#define MAX_NESTING 32
/*
 * The path from a module or a class to a function may start with other objects, such as a property
 * or a table of handlers, and continue through the wrapper functions that decorators add.
 */
#define MAX_OBJECT_STEPS 2
#define MAX_OBJECT_ITEMS 32
#define MAX_STEPS 6

struct python_code_names {
	struct table names;      /* u64: the hash of each name */
	struct table namespaces; /* u64: the addresses of modules, classes and dicts of globals */
	GArray *unread;          /* u64: namespaces still to read, last one first */
	/* Addresses of recently read functions, code and constants, to avoid most repeat reads. */
	u64 recent[RECENT_SLOTS];
	u64 visit_count, source_bytes;
};

struct code_walk {
	struct python_heap *heap;
	u32 steps;
};

static size_t word_length(const char *text)
{
	size_t length = 0;

	while (g_ascii_isalnum(text[length]) || text[length] == '_' || (u8)text[length] >= 0x80)
		length++;
	return length;
}

/* Returns a hash of the first `length` bytes, or 0 if they are not a whole identifier. */
static u64 name_key(const char *text, size_t length)
{
	u64 hash = 0;

	if (!length || g_ascii_isdigit(*text) || word_length(text) != length)
		return 0;
	for (size_t i = 0; i < length; i++)
		hash = hash_mix(hash, (u8)text[i]);
	return hash | 1;
}

static void add_name(struct python_code_names *code_names, const char *text, size_t length)
{
	u64 key = name_key(text, length);

	if (key && code_names->names.count < MAX_NAMES)
		table_put(&code_names->names, key, NULL);
}

static void add_string(struct python_heap *heap, u64 address)
{
	g_autofree char *text = python_heap_string(heap, address);

	if (text)
		add_name(heap->code_names, text, strlen(text));
}

/*
 * Records the name in a string literal whose opening quote is at `text`. Returns what follows the
 * closing quote.
 */
static const char *read_literal(struct python_code_names *code_names, const char *text)
{
	size_t quotes = text[1] == *text && text[2] == *text ? 3 : 1;
	const char *start = text + quotes, *end = start;

	while (*end && strncmp(end, text, quotes) != 0 && (quotes == 3 || *end != '\n'))
		end += *end == '\\' && end[1] ? 2 : 1;
	add_name(code_names, start, end - start);
	return *end == *text ? end + quotes : end;
}

static void read_source(struct python_code_names *code_names, const char *text)
{
	code_names->source_bytes += strlen(text);
	while (*text) {
		size_t length = word_length(text);

		add_name(code_names, text, length);
		if (*text == '\'' || *text == '"')
			text = read_literal(code_names, text);
		else
			text += *text == '#' ? strcspn(text, "\n") : MAX(length, 1);
	}
}

static void read_cell(void *context, const struct python_edge *edge)
{
	struct python_heap *heap = context;
	g_autofree char *text =
		heap->code_names->source_bytes < MAX_SOURCE_BYTES
			? cpython_read_string(heap->layout, &heap->memory, edge->child,
					      MAX_FILE_BYTES / sizeof(gunichar))
			: NULL;

	read_source(heap->code_names, text ?: "");
}

static void add_if_interned(void *context, const struct python_edge *edge)
{
	if (edge->kind == EDGE_ATTRIBUTE &&
	    python_heap_field(context, edge->label, CPYTHON_STRING_STATE) & CPYTHON_STRING_INTERNED)
		add_string(context, edge->label);
}

/*
 * Used for a module that is written in C, or whose code was typed at a prompt and not kept. There,
 * the only sign that a name came from code is that CPython interned it.
 */
static void read_interned_names(struct python_heap *heap, u64 address)
{
	struct python_object module;

	if (python_heap_object_of(heap, address, OBJECT_MODULE, &module))
		python_visit_object(
			heap, &module,
			&(struct python_visitor){add_if_interned, heap, .oldest = MAX_ENTRIES});
}

static void read_module_source(struct python_heap *heap, u64 module)
{
	g_autofree char *file = cpython_read_string(
		heap->layout, &heap->memory,
		python_find_global(heap, module, "__file__", PYTHON_FIRST_GLOBALS),
		MAX_PATH_CHARACTERS);
	struct python_object cells;

	if (file && g_str_has_suffix(file, ".so"))
		read_interned_names(heap, module);
	if (file && g_str_has_suffix(file, ".py") &&
	    heap->code_names->source_bytes < MAX_SOURCE_BYTES) {
		g_autofree char *text = root_read_text(heap->root, file, MAX_FILE_BYTES);

		read_source(heap->code_names, text);
	}
	if (python_heap_object_of(heap,
				  python_find_global(heap, module, "_ih", PYTHON_FIRST_GLOBALS),
				  OBJECT_LIST, &cells))
		python_visit_items(
			heap, &cells,
			&(struct python_visitor){read_cell, heap, .newest = MAX_ENTRIES});
}

static bool may_visit(struct python_heap *heap, u64 address, struct python_object *out)
{
	struct python_code_names *code_names = heap->code_names;

	return code_names->recent[address / 16 % RECENT_SLOTS] != address &&
	       code_names->visit_count++ < MAX_VISITS && python_heap_object(heap, address, out);
}

static void mark_read(struct python_heap *heap, u64 address)
{
	heap->code_names->recent[address / 16 % RECENT_SLOTS] = address;
}

static void visit_constant(void *context, const struct python_edge *edge);

/*
 * Reads a code object, or one of its names or constants. A constant may be a tuple, a set or
 * another code object.
 */
static void read_constant(struct python_heap *heap, u64 address, u32 depth)
{
	const struct cpython_layout *layout = heap->layout;
	const u16 fields[] = {layout->stack.code_name, layout->code_constants,
			      layout->code_names,      layout->code_variable_names,
			      layout->code_cell_names, layout->code_free_names};
	struct code_walk inner = {heap, depth + 1};
	struct python_object object;

	if (depth > MAX_NESTING || !may_visit(heap, address, &object))
		return;
	mark_read(heap, address);
	if (object.type->flags & CPYTHON_FLAG_STRING)
		add_string(heap, address);
	else if (object.type->kind == OBJECT_TUPLE || object.type->kind == OBJECT_SET)
		python_visit_items(
			heap, &object,
			&(struct python_visitor){visit_constant, &inner, .oldest = MAX_ENTRIES});
	else if (g_str_equal(object.type->name, "code"))
		for (size_t i = 0; i < G_N_ELEMENTS(fields) && fields[i]; i++)
			read_constant(heap, python_heap_word(heap, address + fields[i]), depth + 1);
}

static void visit_constant(void *context, const struct python_edge *edge)
{
	const struct code_walk *walk = context;

	read_constant(walk->heap, edge->child, walk->steps);
}

static void add_namespace(struct python_code_names *code_names, u64 address)
{
	bool is_new = false;

	if (address && code_names->namespaces.count < MAX_NAMESPACES)
		table_put(&code_names->namespaces, address, &is_new);
	if (is_new)
		g_array_append_val(code_names->unread, address);
}

static void seek_code(void *context, const struct python_edge *edge)
{
	const struct code_walk *walk = context;
	struct python_heap *heap = walk->heap;
	struct code_walk inner = {heap, walk->steps + 1};
	struct python_object object;

	if (!may_visit(heap, edge->child, &object))
		return;
	enum object_kind kind = object.type->kind;

	if (kind == OBJECT_TYPE)
		add_namespace(heap->code_names, object.address);
	if (kind == OBJECT_FUNCTION) {
		mark_read(heap, object.address);
		read_constant(heap,
			      python_heap_word(heap, object.address + heap->layout->function_code),
			      0);
	}
	if (kind != OBJECT_TYPE && kind != OBJECT_MODULE &&
	    walk->steps < (kind == OBJECT_FUNCTION ? MAX_STEPS : MAX_OBJECT_STEPS))
		python_visit_object(
			heap, &object,
			&(struct python_visitor){seek_code, &inner, .oldest = MAX_OBJECT_ITEMS});
}

static void read_namespace(struct python_heap *heap, u64 address)
{
	struct python_object object;

	if (!python_heap_object(heap, address, &object))
		return;
	if (object.type->kind != OBJECT_TYPE)
		read_module_source(heap, address);
	python_visit_object(heap, &object,
			    &(struct python_visitor){seek_code, &(struct code_walk){heap, 0},
						     .oldest = MAX_ENTRIES});
}

static void add_if_users(void *context, const struct python_edge *edge)
{
	struct python_heap *heap = context;

	if (python_is_user_module(heap, edge->child))
		add_namespace(heap->code_names, edge->child);
}

static void free_code_names(struct python_code_names *code_names)
{
	table_clear(&code_names->names);
	table_clear(&code_names->namespaces);
	g_array_unref(code_names->unread);
	g_free(code_names);
}

static void start_reading(struct python_heap *heap)
{
	struct python_code_names *code_names = heap->code_names =
		g_new0(struct python_code_names, 1);
	g_autoptr(GArray) tables = python_module_tables(heap);
	g_autoptr(GArray) frames = python_root_frames(heap, 2);

	code_names->names = code_names->namespaces = TABLE_OF(u64);
	code_names->unread = array_new(u64);
	heap->free_code_names = free_code_names;
	array_for_each(const u64, table, tables)
		python_visit_dict(
			heap, *table, EDGE_ATTRIBUTE,
			&(struct python_visitor){add_if_users, heap, .oldest = MAX_ENTRIES});
	array_for_each(const struct python_root_frame, frame, frames) {
		u64 code = python_frame_code(heap, frame->address);

		read_constant(heap, code, 0);
		/* Code that exec() or runpy runs may belong to no module. */
		if (python_is_user_code(heap, code))
			add_namespace(code_names,
				      python_heap_word(heap, frame->address +
								     heap->layout->frame_globals));
	}
	u64 sys = python_find_module(heap, "sys");

	read_interned_names(heap, sys);
	if (python_find_global(heap, sys, "ps1", MAX_ENTRIES))
		read_interned_names(heap, python_find_module(heap, "__main__"));
}

void python_code_include(struct python_heap *heap, u64 namespace)
{
	if (!heap->code_names)
		start_reading(heap);
	add_namespace(heap->code_names, namespace);
}

bool python_code_has_name(struct python_heap *heap, const char *text)
{
	u64 key = name_key(text, strlen(text));

	if (!key)
		return false;
	if (!heap->code_names)
		start_reading(heap);
	struct python_code_names *code_names = heap->code_names;
	GArray *unread = code_names->unread;

	while (!table_find(&code_names->names, key)) {
		if (!unread->len || code_names->visit_count >= MAX_VISITS)
			return false;
		u64 next = g_array_index(unread, u64, unread->len - 1);

		g_array_set_size(unread, unread->len - 1);
		read_namespace(heap, next);
	}
	return true;
}
