/*
 * Writes the Python statement that breaks a reference path. It follows the path as far as the user
 * may safely modify the objects on it, and then clears, deletes or reassigns the last one.
 */
#include "census/suggest_del_statement.h"

#include "runtime/cpython/lookup_by_name.h"
#include "runtime/cpython/notebook_cells.h"

/* The text comes from the target and the user will paste it, so it must be only a plain path. */
#define PLAIN_PATH "^[A-Za-z_]\\w*(\\.[A-Za-z_]\\w*|\\[\\d+\\]|\\['\\w+'\\])*$"

static enum object_kind kind_of(const struct survey *survey, u32 node)
{
	const struct python_type *type = graph_label(&survey->graph, node)->type;

	return type ? type->kind : OBJECT_INVALID;
}

static bool can_be_emptied(const struct survey *survey, u32 node)
{
	return kind_of(survey, node) > OBJECT_TUPLE &&
	       !g_str_equal(graph_label(&survey->graph, node)->name, "frozenset");
}

static bool can_be_assigned(const struct survey *survey, const struct path_step *step)
{
	enum object_kind parent = kind_of(survey, step->parent);

	return step->kind == EDGE_ATTRIBUTE || step->kind == EDGE_LOCAL ||
	       (step->kind == EDGE_MEMBER && parent == OBJECT_INSTANCE) ||
	       (step->kind == EDGE_VALUE && parent == OBJECT_DICT) ||
	       (step->kind == EDGE_INDEX && parent == OBJECT_LIST);
}

static const struct path_step *step_at(const struct path_name *name, u32 index)
{
	return &g_array_index(name->steps, struct path_step, index);
}

static char *first_variable(const struct path_name *name)
{
	const struct path_step *first = step_at(name, 0);

	return g_strndup(name->text->str + first->start + 1, first->end - first->start - 1);
}

/* IPython's shell also refers to its output dict, so deleting the variable would free nothing. */
static bool starts_at_ipython_outputs(struct survey *survey, const struct path_name *name)
{
	g_autofree char *variable = first_variable(name);

	return (g_str_equal(variable, IPYTHON_OUTPUTS) || g_str_equal(variable, "_oh")) &&
	       ipython_is_namespace(survey->subject->python, name->root->address);
}

/*
 * Names that IPython defines do not count as the user's: they lead into its shell, which must stay.
 */
static bool starts_at_user(struct survey *survey, const struct path_name *name)
{
	g_autofree char *variable = first_variable(name);

	return name->root->is_user &&
	       (variable[0] == '_' || !ipython_defines(variable) ||
		!ipython_is_namespace(survey->subject->python, name->root->address));
}

static bool is_library_object(struct survey *survey, u32 node)
{
	enum object_kind kind = kind_of(survey, node);

	return (kind == OBJECT_INSTANCE || kind == OBJECT_NATIVE) &&
	       !python_is_user_instance(survey->subject->python,
					node_address(graph_node(&survey->graph, node)));
}

/*
 * Returns NULL unless the path matches PLAIN_PATH. Names in `__main__` and locals need no import.
 */
static char *write_statement(const struct path_name *name, gsize end, const char *before,
			     const char *after)
{
	const char *text = name->text->str;
	gsize start = step_at(name, 0)->start;
	g_autofree char *root = g_strndup(text, start);
	bool is_bare = name->root->code || g_str_equal(root, "__main__");
	gsize skipped = !is_bare ? 0 : start + strlen(name->root->code ? ".<locals>." : ".");
	g_autofree char *path = g_strndup(text + skipped, end - MIN(skipped, end));

	if (!g_regex_match_simple(PLAIN_PATH, path, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0) ||
	    !g_regex_match_simple("^[\\w.<>]+$", root, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0))
		return NULL;
	if (name->root->code)
		return g_strdup_printf("%s%s%s  # in %s()", before, path, after, root);
	return is_bare ? g_strconcat(before, path, after, NULL)
		       : g_strdup_printf("import %s; %s%s%s", root, before, path, after);
}

struct release release_for(struct survey *survey, const GArray *chain, const struct path_name *name,
			   bool is_own_name, several_items_test *has_several, void *context)
{
	struct release release = {.position = 1};
	u32 last = 0;

	if (!name->root || !name->steps->len)
		return release;
	bool is_users = starts_at_user(survey, name);
	bool may_change = is_users || !name->root->code;

	for (u32 i = 1; i < name->steps->len && may_change; i++) {
		const struct path_step *step = step_at(name, i);

		if ((is_users && !is_own_name && is_library_object(survey, step->parent)) ||
		    (step->kind == EDGE_INDEX && has_several(context, step->parent)))
			break;
		if (can_be_assigned(survey, step) ||
		    can_be_emptied(survey, g_array_index(chain, u32, step->position)))
			last = i;
	}
	const struct path_step *step = step_at(name, last);
	u32 node = g_array_index(chain, u32, step->position);
	bool is_cache = kind_of(survey, node) == OBJECT_LRU_CACHE;
	bool is_variable = !last && is_users;

	/*
	 * Do not modify a library's object that merely leads to the owner: the library may need it.
	 */
	may_change &= is_users || is_own_name ||
		      graph_label(&survey->graph, node)->role == LABEL_EXCEPTION ||
		      step->position + 1 + can_be_emptied(survey, node) >= chain->len;
	release.position = step->position;
	release.name_end = step->end;
	release.empties = may_change && can_be_emptied(survey, node) &&
			  (!is_variable || is_cache || starts_at_ipython_outputs(survey, name));
	if (release.empties)
		release.statement = write_statement(name, step->end, "",
						    is_cache ? ".cache_clear()" : ".clear()");
	else if (is_variable || (is_users && step->kind == EDGE_VALUE))
		release.statement = write_statement(name, step->end, "del ", "");
	else if (may_change)
		release.statement = write_statement(name, step->end, "", " = None");
	return release;
}
