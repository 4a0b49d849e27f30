/* Retraces the path by which a scan reached a container, and builds the container's name. */
#include "runtime/cpython/find_containers.h"
#include "runtime/cpython/lookup_by_name.h"
#include "runtime/cpython/notebook_cells.h"
#include "runtime/cpython/reference_path_text.h"

struct path_naming {
	struct python_heap *heap;
	GString *name;
	u32 steps;
	bool in_user_code;
};

static bool start_at_frame(struct path_naming *naming, u64 frame)
{
	u64 code = python_frame_code(naming->heap, frame);

	naming->in_user_code = python_is_user_code(naming->heap, code);
	return python_append_function(naming->heap, code, naming->name);
}

static bool start_at_root(struct path_naming *naming, const struct scan_node *root)
{
	struct python_heap *heap = naming->heap;

	if (root->role == ROLE_FRAME)
		return start_at_frame(naming, root->address);
	if (root->role == ROLE_GLOBALS) {
		python_append_module(heap, root->address, naming->name);
		naming->in_user_code = python_is_user_module(heap, root->address);
	}
	return true;
}

static bool append_path(struct path_naming *naming, const struct python_scan *scan,
			const struct scan_node *node, bool is_last)
{
	struct python_object generator;
	struct python_edge edge;

	if (node->parent == NO_PARENT)
		return start_at_root(naming, node);
	const struct scan_node *parent = python_scan_node(scan, node->parent);

	/* The variable may refer to a new container by now, as after `x = x + [item]`. */
	if (!python_scan_follow(naming->heap, parent, node->edge, node->address, &edge) ||
	    (edge.child != node->address && !is_last))
		return false;
	/* Restart the name at a generator's function, which is more useful than the path to it. */
	bool restarts = edge.kind == EDGE_LOCAL && parent->role == ROLE_OBJECT &&
			python_heap_object(naming->heap, parent->address, &generator);
	bool is_in_object = parent->role == ROLE_OBJECT || parent->role == ROLE_GLOBALS;

	if (!(restarts ? start_at_frame(naming, python_generator_frame(naming->heap, &generator))
		       : append_path(naming, scan, parent, false)) ||
	    !python_append_edge(naming->heap, is_in_object ? parent->address : 0, &edge,
				naming->name))
		return false;
	if (parent->role == ROLE_MODULES)
		naming->in_user_code = g_str_equal(naming->name->str, "__main__") ||
				       python_is_user_module(naming->heap, node->address);
	else
		naming->steps++;
	return true;
}

/*
 * Rewrites a path to the name that a user would type. A queue's internal list has no name, PyTorch
 * exposes the contents of a module's private dicts as attributes, and users know IPython's `_oh` as
 * `Out`.
 */
static void end_at_typed_name(GString *name)
{
	g_autoptr(GRegex) hidden = g_regex_new(
		"\\._modules\\['(\\w+)'\\]|(\\._(modules|parameters|buffers)|\\" INTERNAL_STEP
		")+$",
		G_REGEX_RAW, 0, NULL);
	g_autofree char *typed = g_regex_replace(hidden, name->str, -1, 0, ".\\1", 0, NULL);

	g_string_assign(name, typed ?: "");
	if (g_str_has_suffix(name->str, "."))
		g_string_truncate(name, name->len - 1);
	if (g_str_equal(name->str, "__main__._oh"))
		g_string_assign(name, "__main__." IPYTHON_OUTPUTS);
}

bool python_scan_path(struct python_heap *heap, const struct python_scan *scan, u32 node,
		      struct python_path *out)
{
	const struct scan_node *end = python_scan_node(scan, node);
	struct path_naming naming = {.heap = heap, .name = g_string_new(NULL)};
	bool found = append_path(&naming, scan, end, true);

	end_at_typed_name(naming.name);
	if (end->role != ROLE_OBJECT)
		g_string_append(naming.name,
				end->role == ROLE_MODULES ? "sys.modules" : ".__dict__");
	*out = (struct python_path){g_string_free(naming.name, !found), naming.steps,
				    naming.in_user_code};
	return found;
}
