/* Walks the `_modules` dicts of a model. */
#include "runtime/torch/modules.h"

#include "runtime/cpython/code_names.h"
#include "runtime/cpython/lookup_by_name.h"
#include "runtime/cpython/newest_items.h"

#define MAX_MODULES (1 << 16)
#define MAX_DEPTH 16

struct module_walk {
	struct python_heap *heap;
	void (*visit)(void *context, const struct torch_module *module);
	void *context;
	GString *name;
	u64 block;
	u32 depth, count;
};

bool python_type_derives(const struct python_type *type, const char *name)
{
	for (; type; type = type->base)
		if (g_str_equal(type->name, name))
			return true;
	return false;
}

static void visit_children(struct module_walk *walk, u64 module);

static void visit_child(void *context, const struct python_edge *edge)
{
	struct module_walk *walk = context;
	g_autofree char *key = python_heap_string(walk->heap, edge->label);
	gsize length = walk->name->len;
	u64 block = walk->block;

	if (!key || ++walk->count > MAX_MODULES)
		return;
	bool is_index = !key[strspn(key, "0123456789")];

	g_string_append_printf(walk->name, "%s%s", length ? "." : "",
			       is_index                                ? "*"
			       : python_code_has_name(walk->heap, key) ? key
								       : "<attribute>");
	if (is_index && !block)
		walk->block = edge->child;
	walk->visit(walk->context,
		    &(struct torch_module){edge->child, walk->name->str, walk->block});
	visit_children(walk, edge->child);
	walk->block = block;
	g_string_truncate(walk->name, length);
}

static void visit_children(struct module_walk *walk, u64 module)
{
	u64 children = python_find_global(walk->heap, module, "_modules", MAX_MODULE_ATTRIBUTES);

	if (!children || walk->depth == MAX_DEPTH)
		return;
	python_code_include(walk->heap, python_heap_field(walk->heap, module, PYTHON_OBJECT_TYPE));
	walk->depth++;
	python_visit_dict(walk->heap, children, EDGE_ATTRIBUTE,
			  &(struct python_visitor){visit_child, walk, .oldest = MAX_MODULES});
	walk->depth--;
}

void torch_visit_modules(struct python_heap *heap, u64 root,
			 void (*visit)(void *context, const struct torch_module *module),
			 void *context)
{
	g_autoptr(GString) name = g_string_new(NULL);
	struct module_walk walk = {heap, visit, context, name, 0, 0, 0};
	struct python_object object;

	if (!python_heap_object(heap, root, &object))
		return;
	visit(context, &(struct torch_module){root, python_type_label(object.type), 0});
	visit_children(&walk, root);
}
