/*
 * Writes the steps of a path as text, with a placeholder for each key that may be the job's data.
 */
#include "runtime/cpython/reference_path_text.h"

#include "runtime/cpython/code_names.h"
#include "runtime/cpython/lookup_by_name.h"
#include "runtime/cpython/notebook_cells.h"

#define HIDDEN_ATTRIBUTE ".<attribute"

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

/*
 * Whether a name may be printed. Besides the names in the job's code, this allows those that
 * IPython generates, such as `_12`, and `__warningregistry__`, which CPython adds to any module.
 */
static bool is_shown(const struct naming *naming, const char *text)
{
	return python_code_has_name(naming->heap, text) ||
	       g_str_equal(text, "__warningregistry__") ||
	       (ipython_defines(text) && python_find_module(naming->heap, "IPython"));
}

/* A path starts with a key of sys.modules. A module's name counts as code, so it is shown. */
static bool append_attribute(const struct naming *naming, const struct python_edge *edge)
{
	g_autofree char *text = python_heap_string(naming->heap, edge->label);
	struct python_object module;
	bool is_first = !naming->name->len;

	if (!text)
		return false;
	if ((is_first &&
	     python_heap_object_of(naming->heap, edge->child, OBJECT_MODULE, &module)) ||
	    is_shown(naming, text))
		g_string_append_printf(naming->name, "%s%s", is_first ? "" : ".", text);
	else
		g_string_append(naming->name,
				is_first ? "sys.modules[<str>]" : HIDDEN_ATTRIBUTE ">");
	return true;
}

static bool append_key(const struct naming *naming, u64 address)
{
	g_autofree char *text = python_heap_string(naming->heap, address);
	struct python_object key;

	if (text && is_shown(naming, text))
		g_string_append_printf(naming->name, "['%s']", text);
	else if (python_heap_object(naming->heap, address, &key))
		g_string_append_printf(naming->name, "[<%s>]", key.type->name);
	else
		return false;
	return true;
}

/*
 * Adds the code that defines an object's names to the search: its class's code for an instance, and
 * its own code for a module or a class.
 */
static void include_code_of(struct python_heap *heap, u64 address, enum edge_kind kind)
{
	struct python_object object;

	if (!python_heap_object(heap, address, &object))
		return;
	if (object.type->kind == OBJECT_MODULE || object.type->kind == OBJECT_TYPE ||
	    (kind == EDGE_ATTRIBUTE && g_str_equal(object.type->name, "dict")))
		python_code_include(heap, address);
	else if (object.type->flags & CPYTHON_FLAG_HEAP_TYPE)
		python_code_include(heap, python_heap_field(heap, address, PYTHON_OBJECT_TYPE));
}

bool python_append_edge(struct python_heap *heap, u64 parent, const struct python_edge *edge,
			GString *name)
{
	const struct naming *naming = &(struct naming){heap, name};
	char member[64];

	include_code_of(heap, parent, edge->kind);
	switch (edge->kind) {
	case EDGE_ATTRIBUTE:
		return append_attribute(naming, edge);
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
		g_string_append(naming->name, INTERNAL_STEP);
		break;
	}
	return true;
}

bool python_ends_with_placeholder(const char *name)
{
	return g_str_has_suffix(name, ">]") || g_str_has_suffix(name, HIDDEN_ATTRIBUTE ">");
}

char *python_number_name(const char *name, u32 number)
{
	const char *placeholder = strstr(name, HIDDEN_ATTRIBUTE) ?: strstr(name, "[<");
	const char *end = placeholder && number > 1 ? strchr(placeholder, '>') : NULL;

	return end ? g_strdup_printf("%.*s #%u%s", (int)(end - name), name, number, end)
		   : g_strdup(name);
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
