/* Finds a container's parent: the nearest object above it whose class is written in Python. */
#include "census/find_enclosing_object.h"

#include "runtime/cpython/lookup_by_name.h"

#define MAX_CLIMB_STEPS 16
#define MAX_BASES 32

static char *package_of(const char *module)
{
	return g_strndup(module, strcspn(module, "."));
}

static struct keeper keeper_by_class(struct python_heap *python, u64 type)
{
	struct keeper keeper = {0};

	for (u32 i = 0; type && i < MAX_BASES && !keeper.library; i++) {
		g_autofree char *module =
			python_heap_string(python, python_find_global(python, type, "__module__",
								      PYTHON_FIRST_GLOBALS));

		if (module && python_is_user_module(python, python_find_module(python, module)))
			keeper.is_users = true;
		else if (module && module[0] != '_' && !g_str_equal(module, "builtins"))
			keeper.library = package_of(module);
		type = python_heap_field(python, type, CPYTHON_TYPE_BASE);
	}
	return keeper;
}

static struct keeper keeper_by_namespace(struct survey *survey, u32 node)
{
	struct python_heap *python = survey->subject->python;

	array_for_each(const struct namespace, namespace, survey->graph.namespaces) {
		if (namespace->node != node)
			continue;
		u64 globals =
			namespace->code
				? python_heap_word(python, namespace->address +
								   python->layout->frame_globals)
				: namespace->address;
		g_autofree char *module =
			python_heap_string(python, python_find_global(python, globals, "__name__",
								      PYTHON_FIRST_GLOBALS));

		return (struct keeper){module && !namespace->is_user ? package_of(module) : NULL,
				       .is_users = namespace->is_user};
	}
	return (struct keeper){0};
}

struct keeper census_find_keeper(struct survey *survey, u32 node)
{
	struct python_heap *python = survey->subject->python;
	bool is_wrapped = false; /* wrapped, as by staticmethod or classmethod */

	for (u32 steps = 0; tree_is_node(node) && steps < MAX_CLIMB_STEPS; steps++) {
		u32 parent = survey->tree.parents[node];

		if (parent == PARENT_ROOT)
			return keeper_by_namespace(survey, node);
		node = parent;
		const struct python_type *type =
			tree_is_node(node) ? graph_label(&survey->graph, node)->type : NULL;

		if (!type || type->kind >= OBJECT_TUPLE)
			continue;
		u64 address = node_address(graph_node(&survey->graph, node));
		bool is_class = type->kind == OBJECT_TYPE;
		struct keeper keeper = keeper_by_class(
			python, is_class ? address
					 : python_heap_field(python, address, PYTHON_OBJECT_TYPE));

		keeper.is_class = is_class && !is_wrapped;
		if (keeper.library || keeper.is_users)
			return keeper;
		is_wrapped = true;
	}
	return (struct keeper){0};
}
