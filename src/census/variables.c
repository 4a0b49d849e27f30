/*
 * Chooses which variables to report. It starts at each large variable, and descends into its
 * attributes and items for as long as one holds a large share of the bytes.
 */
#include "census/variables.h"

#include "census/container_bounds.h"
#include "runtime/cpython/lookup_by_name.h"
#include "runtime/cpython/reference_path_text.h"

#define MAX_DEPTH 8
#define MAX_VARIABLES (1 << 20)
#define MAX_ATTRIBUTES 1024
#define MAX_TALLIES 4096
/*
 * An attribute is named if it has ATTRIBUTE_FRACTION of its object's bytes, and an item of a short
 * container if it has ITEM_FRACTION.
 */
#define ATTRIBUTE_FRACTION 0.1
#define ITEM_FRACTION 0.8
#define MAX_SHORT_LENGTH 16
/*
 * To be listed by name, a library's variable must be this many times larger than a user's must be.
 */
#define LIBRARY_TIMES 8

struct descent {
	struct survey *survey;
	GString *name;
	bool is_user;
	u32 depth;
	const struct python_type *types[MAX_DEPTH];
};

struct named_child {
	struct python_edge edge;
	u32 node;
};

struct child_list {
	const struct survey *survey;
	u32 parent;
	double least_bytes;
	GArray *children;
};

static void list_child(void *context, const struct python_edge *edge)
{
	struct child_list *list = context;
	const struct survey *survey = list->survey;
	struct named_child child = {*edge, graph_find_object(&survey->graph, edge->child)};

	if (child.node != NO_NODE && survey->tree.weights[child.node] >= list->least_bytes &&
	    edge->kind <= EDGE_VALUE &&
	    tree_is_below(&survey->tree, child.node, list->parent, MAX_HIDDEN_STEPS))
		g_array_append_val(list->children, child);
}

static bool is_private(const struct descent *descent, gsize step_start)
{
	return g_str_has_prefix(descent->name->str + step_start, "._");
}

/* If a class has a base class, its private attributes may belong to a library, as a model's do. */
static bool has_base_class(const struct python_type *type)
{
	return type->base && type->base->base;
}

static bool descend(struct descent *descent, u32 node, bool may_stop);

static bool descend_to_child(struct descent *descent, const struct python_object *object,
			     const struct named_child *child)
{
	struct python_heap *python = descent->survey->subject->python;
	bool is_item = child->edge.kind >= EDGE_INDEX, may_stop = true, found = false;
	gsize length = descent->name->len;
	struct python_object item;

	if (is_item)
		may_stop = python_heap_object(python, child->edge.child, &item) &&
			   python_length(python, &item) > MAX_SHORT_LENGTH &&
			   object->type->kind != OBJECT_TUPLE;
	/*
	 * Skip fields of C types, which a user cannot delete, and a library's private attributes,
	 * which a user should not.
	 */
	if (python_append_edge(python, object->address, &child->edge, descent->name) &&
	    (child->edge.kind != EDGE_MEMBER || object->type->kind == OBJECT_INSTANCE) &&
	    !python_ends_with_placeholder(descent->name->str) &&
	    (!is_private(descent, length) || object->type->kind == OBJECT_TYPE ||
	     (!has_base_class(object->type) && python_is_user_instance(python, object->address))))
		found = descend(descent, child->node, may_stop);
	g_string_truncate(descent->name, length);
	return found;
}

static bool descend_to_children(struct descent *descent, u32 node,
				const struct python_object *object)
{
	struct survey *survey = descent->survey;
	struct python_heap *python = survey->subject->python;
	bool is_container = object->type->kind >= OBJECT_TUPLE, found = false;
	g_autoptr(GArray) children = array_new(struct named_child);
	struct child_list list = {survey, node,
				  MAX(survey->tree.weights[node] *
					      (is_container ? ITEM_FRACTION : ATTRIBUTE_FRACTION),
				      (double)survey->least_bytes),
				  children};

	if (is_container &&
	    (object->type->kind == OBJECT_LRU_CACHE || object->size > MAX_SHORT_LENGTH))
		return false;
	struct python_visitor visitor = {list_child, &list, .oldest = MAX_ATTRIBUTES};

	if (!graph_visit_early_names(&survey->graph, node, &visitor))
		python_visit_object(python, object, &visitor);
	array_for_each(const struct named_child, child, children)
		found |= descend_to_child(descent, object, child);
	return found;
}

/* A linked list or tree of objects of one class is reported as one owner. */
static bool is_link_of_chain(const struct descent *descent, const struct python_type *type)
{
	for (u32 i = 0; i < descent->depth; i++)
		if (descent->types[i] == type && type->kind < OBJECT_TUPLE)
			return true;
	return false;
}

/* Returns whether this node, or one below it, was chosen as an owner. */
static bool descend(struct descent *descent, u32 node, bool may_stop)
{
	struct survey *survey = descent->survey;
	struct python_heap *python = survey->subject->python;
	u64 address = node_address(graph_node(&survey->graph, node));
	struct python_object now,
		object = {address, .type = graph_label(&survey->graph, node)->type};
	bool found = false, is_same = survey_object(survey, node, &now);

	if (survey->tallies.of_node[node] != NO_TALLY || survey->tallies.all->len >= MAX_TALLIES ||
	    !object.type ||
	    !(is_same ||
	      g_hash_table_contains(survey->graph.early_names, GUINT_TO_POINTER(node))) ||
	    is_link_of_chain(descent, object.type))
		return false;
	object.size = is_same ? now.size : 0;
	if (descent->depth < MAX_DEPTH) {
		descent->types[descent->depth++] = object.type;
		found = descend_to_children(descent, node, &object);
		descent->depth--;
	}
	if (!may_stop || object.type->kind == OBJECT_TYPE || object.type->kind == OBJECT_FUNCTION)
		return found;
	struct tally *tally = tallies_for_variable(&survey->tallies, descent->name->str, node);

	if (tally->more_nodes) {
		tally->items = tally->max_items = UNKNOWN;
		return true;
	}
	tally->is_user = descent->is_user;
	tally->type = graph_label(&survey->graph, node)->name;
	if (is_same) {
		tally->items = object.type->kind == OBJECT_TUPLE ? (s64)object.size
								 : python_length(python, &object);
		tally->max_items = census_max_length(survey, node);
	}
	return true;
}

GString *census_name_namespace(struct python_heap *python, const struct namespace *namespace)
{
	GString *name = g_string_new(NULL);

	if (namespace->code)
		python_append_function(python, namespace->code, name);
	else
		python_append_module(python, namespace->address, name);
	return name;
}

static u64 globals_of(const struct namespace *namespace)
{
	return namespace->code ? 0 : namespace->address;
}

struct named_variable {
	char *name;
	u32 node;
};

/* Of several names for one object the plainest comes first: `Out` before `_oh`, `x` before `_`. */
static int by_plainness(const void *left, const void *right)
{
	const char *a = strrchr(((const struct named_variable *)left)->name, '.') ?: ".";
	const char *b = strrchr(((const struct named_variable *)right)->name, '.') ?: ".";

	return COMPARE(a[1] == '_', b[1] == '_');
}

static void choose_in(struct survey *survey, const struct namespace *namespace, u32 frame_count)
{
	struct python_heap *python = survey->subject->python;
	g_autoptr(GArray) children = array_new(struct named_child);
	g_autoptr(GArray) variables = array_new(struct named_variable);
	struct child_list list = {survey, namespace->node,
				  (double)survey->least_bytes *
					  (namespace->is_user ? 1 : LIBRARY_TIMES) / frame_count,
				  children};

	if (survey->tree.weights[namespace->node] < list.least_bytes)
		return;
	graph_visit_namespace(&survey->graph, python, namespace,
			      &(struct python_visitor){list_child, &list, .oldest = MAX_VARIABLES});
	g_autoptr(GString) prefix = census_name_namespace(python, namespace);

	array_for_each(const struct named_child, child, children) {
		GString *name = g_string_new(prefix->str);
		bool is_named = prefix->len && python_append_edge(python, globals_of(namespace),
								  &child->edge, name);
		struct named_variable variable = {g_string_free(name, !is_named), child->node};

		if (is_named)
			g_array_append_val(variables, variable);
	}
	g_array_sort(variables, by_plainness);
	u32 hidden_count = 0;

	array_for_each(const struct named_variable, variable, variables) {
		g_autofree char *numbered = python_number_name(
			variable->name,
			python_ends_with_placeholder(variable->name) ? ++hidden_count : 0);
		g_autoptr(GString) name = g_string_new(numbered);
		struct descent descent = {survey, name, namespace->is_user, .depth = 0};

		/* A local's object may be a child of another local's object, so allow two steps. */
		if (tree_is_below(&survey->tree, variable->node, namespace->node,
				  namespace->code ? 2 : 1))
			descend(&descent, variable->node, true);
		g_free(variable->name);
	}
	if (!namespace->is_user || !prefix->len)
		return;
	g_string_append(prefix, namespace->code ? ".<locals>.*" : ".*");
	struct tally *rest = tallies_for_variable(&survey->tallies, prefix->str, namespace->node);

	/*
	 * A namespace cannot be deleted, so it gets no retained size and no statement to free it.
	 */
	rest->node = NO_NODE;
	rest->is_user = true;
	rest->contents = rest->contents ?: g_strdup("its smaller variables together");
}

void census_choose_variables(struct survey *survey)
{
	struct code_use {
		u64 code;
		u32 frame_count;
	};
	struct table uses = TABLE_OF(struct code_use);

	array_for_each(const struct namespace, namespace, survey->graph.namespaces)
		if (namespace->code)
			((struct code_use *)table_put(&uses, namespace->code, NULL))->frame_count++;
	for (int is_user = 1; is_user >= 0; is_user--) {
		array_for_each(const struct namespace, namespace, survey->graph.namespaces) {
			const struct code_use *use = table_find(&uses, namespace->code);

			if (namespace->is_user == is_user)
				choose_in(survey, namespace, use ? use->frame_count : 1);
		}
	}
	table_clear(&uses);
}

struct alias_search {
	struct survey *survey;
	const char *prefix;
	u64 globals, address;
	GPtrArray *names;
};

static void name_if_wanted(void *context, const struct python_edge *edge)
{
	const struct alias_search *search = context;

	if (edge->child != search->address)
		return;
	g_autoptr(GString) name = g_string_new(search->prefix);

	if (python_append_edge(search->survey->subject->python, search->globals, edge, name) &&
	    !g_str_has_suffix(name->str, "._oh"))
		g_ptr_array_add(search->names, g_strdup(name->str));
}

void census_name_variables(struct survey *survey, const struct namespace *namespace, u32 node,
			   GPtrArray *names)
{
	struct python_heap *python = survey->subject->python;
	g_autoptr(GString) prefix = census_name_namespace(python, namespace);
	struct alias_search search = {survey, prefix->str, globals_of(namespace),
				      node_address(graph_node(&survey->graph, node)), names};

	graph_visit_namespace(
		&survey->graph, python, namespace,
		&(struct python_visitor){name_if_wanted, &search, .oldest = MAX_VARIABLES});
}
