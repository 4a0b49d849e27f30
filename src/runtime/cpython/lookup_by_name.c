/* Finds variables and modules by name, and tells the user's modules from a library's. */
#include "runtime/cpython/lookup_by_name.h"

#include "runtime/cpython/roots.h"

#define MAX_PATH_CHARACTERS 4096
#define MAX_MODULES (1 << 16)

/* Reads an int of up to two 30-bit digits. From 3.12, its sign and size share a word. */
bool python_read_integer(const struct python_heap *heap, const struct python_object *object,
			 s64 *out)
{
	bool is_tagged = heap->layout->stack.minor >= 12;
	bool is_negative = is_tagged ? (object->size & 3) == 2 : (s64)object->size < 0;
	u64 count = is_tagged ? object->size >> 3 : is_negative ? -object->size : object->size;
	u32 digits[2] = {0};

	if (!(object->type->flags & CPYTHON_FLAG_INTEGER) || count > G_N_ELEMENTS(digits) ||
	    !remote_read(&heap->memory,
			 object->address + cpython_offset(heap->layout, CPYTHON_INTEGER_DIGITS),
			 digits, count * sizeof(*digits)))
		return false;
	*out = (digits[0] | (s64)digits[1] << 30) * (is_negative ? -1 : 1);
	return true;
}

struct wanted_attribute {
	const struct python_heap *heap;
	const char *name;
	u64 value;
};

static void match_attribute(void *context, const struct python_edge *edge)
{
	struct wanted_attribute *wanted = context;
	g_autofree char *name = wanted->value || edge->kind != EDGE_ATTRIBUTE
					? NULL
					: python_heap_string(wanted->heap, edge->label);

	if (name && !strcmp(name, wanted->name))
		wanted->value = edge->child;
}

u64 python_find_global(struct python_heap *heap, u64 namespace, const char *name, u32 most)
{
	struct wanted_attribute wanted = {heap, name, 0};
	struct python_visitor visitor = {match_attribute, &wanted, .oldest = most};
	struct python_object object;

	if (python_heap_object(heap, namespace, &object) && object.type->kind != OBJECT_DICT)
		python_visit_object(heap, &object, &visitor);
	else
		python_visit_dict(heap, namespace, EDGE_ATTRIBUTE, &visitor);
	return wanted.value;
}

static bool is_user_file(const struct python_heap *heap, u64 address)
{
	g_autofree char *file =
		cpython_read_string(heap->layout, &heap->memory, address, MAX_PATH_CHARACTERS);

	return file && own_code_origin(heap->own, file) == ORIGIN_USER;
}

bool python_is_user_code(const struct python_heap *heap, u64 code)
{
	return is_user_file(heap, python_heap_word(heap, code + heap->layout->stack.code_file));
}

bool python_is_user_module(struct python_heap *heap, u64 namespace)
{
	const struct known_module *known = table_find(&heap->modules, namespace);

	if (known || !namespace)
		return known && known->is_user;
	g_autofree char *name = python_heap_string(
		heap, python_find_global(heap, namespace, "__name__", PYTHON_FIRST_GLOBALS));
	bool is_user = !g_strcmp0(name, "__main__") ||
		       is_user_file(heap, python_find_global(heap, namespace, "__file__",
							     PYTHON_FIRST_GLOBALS));

	((struct known_module *)table_put(&heap->modules, namespace, NULL))->is_user = is_user;
	return is_user;
}

bool python_is_user_instance(struct python_heap *python, u64 object)
{
	u64 type = python_heap_field(python, object, PYTHON_OBJECT_TYPE);
	g_autofree char *module = python_heap_string(
		python, python_find_global(python, type, "__module__", PYTHON_FIRST_GLOBALS));

	return module && python_is_user_module(python, python_find_module(python, module));
}

/* A class statement sets `__module__` to the very object that is its module's `__name__`. */
void python_add_user_module(struct python_heap *heap, GHashTable *user_modules, u64 namespace)
{
	u64 name = python_find_global(heap, namespace, "__name__", PYTHON_FIRST_GLOBALS);

	if (name)
		g_hash_table_add(user_modules, GSIZE_TO_POINTER(name));
}

bool python_is_library_class(struct python_heap *heap, GHashTable *user_modules,
			     const struct python_object *object)
{
	return object->type->kind == OBJECT_TYPE &&
	       !g_hash_table_contains(user_modules, GSIZE_TO_POINTER(python_find_global(
							    heap, object->address, "__module__",
							    PYTHON_FIRST_GLOBALS)));
}

/* Searches the main interpreter, which is the last in CPython's list. */
u64 python_find_module(struct python_heap *heap, const char *name)
{
	g_autoptr(GArray) tables = python_module_tables(heap);

	return tables->len ? python_find_global(heap, g_array_index(tables, u64, tables->len - 1),
						name, MAX_MODULES)
			   : 0;
}
