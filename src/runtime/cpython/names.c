/* Reads the labels of edges, and tells the user's modules from a library's. */
#include "runtime/cpython/names.h"

#include "runtime/cpython/roots.h"

#define MAX_PATH_CHARACTERS 4096
#define MAX_MODULES (1 << 16)
#define MAX_KEY_BYTES 24
#define MAX_KEY_DIGITS 4

struct naming {
	struct python_heap *heap;
	GString *name;
};

static bool append_string(const struct naming *naming, const char *before, u64 address,
			  const char *after)
{
	g_autofree char *text = python_heap_string(naming->heap, address);

	if (text)
		g_string_append_printf(naming->name, "%s%s%s", before, text, after);
	return text;
}

/* An int of up to two 30-bit digits. From 3.12, its sign and size share a word. */
bool python_read_integer(const struct python_heap *heap, const struct python_object *object,
			 s64 *out)
{
	bool is_tagged = heap->layout->stack.minor >= 12;
	bool is_negative = is_tagged ? (object->size & 3) == 2 : (s64)object->size < 0;
	u64 count = is_tagged ? object->size >> 3 : is_negative ? -object->size : object->size;
	u32 digits[2] = {0};

	if (!(object->type->flags & CPYTHON_FLAG_INTEGER) || count > G_N_ELEMENTS(digits) ||
	    !remote_read(&heap->memory, object->address + CPYTHON_INTEGER_DIGITS, digits,
			 count * sizeof(*digits)))
		return false;
	*out = (digits[0] | (s64)digits[1] << 30) * (is_negative ? -1 : 1);
	return true;
}

/* A key is the program's data, and may be a secret. Only a short one that is like a name shows. */
static bool append_text_key(const struct naming *naming, u64 address)
{
	g_autofree char *key = python_heap_string(naming->heap, address);
	bool is_name = key && strlen(key) <= MAX_KEY_BYTES;
	u32 digits = 0;

	for (const char *at = key; is_name && *at; at++) {
		digits += g_ascii_isdigit(*at);
		is_name =
			(g_ascii_isalnum(*at) || strchr("_-./ ", *at)) && digits <= MAX_KEY_DIGITS;
	}
	if (key)
		g_string_append_printf(naming->name, is_name ? "['%s']" : "[<str>]", key);
	return key;
}

static bool append_key(const struct naming *naming, u64 address)
{
	struct python_object key;
	s64 number;

	if (append_text_key(naming, address))
		return true;
	if (!python_heap_object(naming->heap, address, &key))
		return false;
	if (python_read_integer(naming->heap, &key, &number))
		g_string_append_printf(naming->name, "[%" PRId64 "]", number);
	else
		g_string_append_printf(naming->name, "[<%s>]", key.type->name);
	return true;
}

bool python_append_edge(struct python_heap *heap, const struct python_edge *edge, GString *name)
{
	const struct naming *naming = &(struct naming){heap, name};
	char member[64];

	switch (edge->kind) {
	case EDGE_ATTRIBUTE:
		return append_string(naming, naming->name->len ? "." : "", edge->label, "");
	case EDGE_LOCAL:
		return append_string(naming, ".<locals>.", edge->label, "");
	case EDGE_CLOSURE:
		return append_string(naming, ".<closure>.", edge->label, "");
	case EDGE_DEFAULT:
		return append_string(naming, ".<defaults>.", edge->label, "");
	case EDGE_VALUE:
		return append_key(naming, edge->label);
	case EDGE_MEMBER:
		g_string_append_c(naming->name, '.');
		if (!python_heap_text(naming->heap, edge->label, member, sizeof(member)))
			return false;
		g_string_append(naming->name, member);
		break;
	case EDGE_INDEX:
		g_string_append_printf(naming->name, "[%" PRIu64 "]", edge->label);
		break;
	case EDGE_KEY:
		g_string_append(naming->name, ".<key>");
		break;
	case EDGE_CLASS:
		g_string_append(naming->name,
				edge->label == CPYTHON_TYPE_BASE ? ".__base__" : ".__class__");
		break;
	case EDGE_DICT:
		g_string_append(naming->name, ".__dict__");
		break;
	case EDGE_INTERNAL:
		g_string_append(naming->name, ".<internal>");
		break;
	}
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
	g_autofree char *name = python_heap_string(
		heap, python_find_global(heap, namespace, "__name__", PYTHON_FIRST_GLOBALS));

	return !g_strcmp0(name, "__main__") ||
	       is_user_file(heap,
			    python_find_global(heap, namespace, "__file__", PYTHON_FIRST_GLOBALS));
}

bool python_append_function(struct python_heap *heap, u64 code, GString *name)
{
	return code &&
	       append_string(&(struct naming){heap, name}, "",
			     python_heap_word(heap, code + heap->layout->stack.code_name), "");
}

void python_append_module(struct python_heap *heap, u64 globals, GString *name)
{
	if (!append_string(&(struct naming){heap, name}, "",
			   python_find_global(heap, globals, "__name__", PYTHON_FIRST_GLOBALS), ""))
		g_string_append(name, "<globals>");
}

/* The main interpreter is the last. */
u64 python_find_module(struct python_heap *heap, const char *name)
{
	g_autoptr(GArray) tables = python_module_tables(heap);

	return tables->len ? python_find_global(heap, g_array_index(tables, u64, tables->len - 1),
						name, MAX_MODULES)
			   : 0;
}
