/*
 * Builds the owner tree. It spreads from the roots in order of priority, and then classifies the
 * unreached nodes the way Python's garbage collector would.
 */
#include "census/owner_tree.h"

#include "census/uncollectable.h"
#include "runtime/cpython/lookup_by_name.h"
#include "runtime/cpython/notebook_cells.h"
#include "runtime/cpython/thread_counts.h"

/* A collection with at least this many items owns them, even an item that a variable refers to. */
#define LEAST_COLLECTION_ITEMS 4
#define MAX_VARIABLES (1 << 20)
#define MAX_CALLBACK_DEPTH 3U
/* This many cycles are read again, to check that no garbage collection was in progress. */
#define MAX_CHECKED_CYCLES 4096

/* The priority of the user's variables, in the order in which they claim what they refer to. */
enum standing {
	STANDING_PUBLIC,
	STANDING_PRIVATE,
	STANDING_OUTPUTS, /* IPython's Out */
	STANDING_LIBRARY, /* what IPython puts among the user's variables */
};

struct variable {
	u32 namespace, target;
	enum standing standing;
};

struct spanning {
	struct python_heap *python;
	struct graph *graph;
	struct tree tree;
	bool *has_no_more; /* by position in `tree.order`: all that the node points to has a parent
			    */
	GArray *variables;
	u32 namespace;
	bool is_ipython;
};

static bool reserve(struct spanning *spanning, u32 node, u32 parent, GArray *order)
{
	if (spanning->tree.parents[node] != PARENT_NONE)
		return false;
	spanning->tree.parents[node] = parent;
	g_array_append_val(order, node);
	return true;
}

/* Returns whether every node that `node` points to has a parent now. */
static bool claim_children(struct spanning *spanning, u32 node, enum edge_strength weakest,
			   GArray *order)
{
	bool is_whole = true;

	graph_for_each_edge(edge, spanning->graph, node) {
		if (edge->strength <= weakest)
			reserve(spanning, edge->target, node, order);
		else if (edge->strength != STRENGTH_NONE)
			is_whole &= spanning->tree.parents[edge->target] != PARENT_NONE;
	}
	return is_whole;
}

/*
 * Extends the tree breadth first from the nodes at position `first` and later in `tree.order`,
 * along edges at least as trusted as `weakest`.
 */
static void spread(struct spanning *spanning, u32 first, enum edge_strength weakest)
{
	GArray *order = spanning->tree.order;

	for (u32 i = first; i < order->len; i++) {
		const u32 *node = &g_array_index(order, u32, i);

		if (spanning->has_no_more[i])
			continue;
		graph_prefetch(spanning->graph, order, node);
		spanning->has_no_more[i] = claim_children(spanning, *node, weakest, order);
	}
}

static void claim_tree(struct spanning *spanning, u32 node, u32 parent)
{
	u32 first = spanning->tree.order->len;

	reserve(spanning, node, parent, spanning->tree.order);
	spread(spanning, first, STRENGTH_GUESSED);
}

static enum standing standing_of(const char *name, bool is_ipython)
{
	if (is_ipython && g_str_equal(name, IPYTHON_OUTPUTS))
		return STANDING_OUTPUTS;
	if (is_ipython && ipython_defines(name))
		return STANDING_LIBRARY;
	return name[0] == '_' ? STANDING_PRIVATE : STANDING_PUBLIC;
}

static void list_global(void *context, const struct python_edge *edge)
{
	struct spanning *spanning = context;
	g_autofree char *name = python_heap_string(spanning->python, edge->label);
	struct variable variable = {spanning->namespace,
				    graph_find_object(spanning->graph, edge->child),
				    standing_of(name ?: "_", spanning->is_ipython)};

	if (variable.target != NO_NODE && variable.standing != STANDING_LIBRARY)
		g_array_append_val(spanning->variables, variable);
}

static void list_variables(struct spanning *spanning, const struct namespace *namespace)
{
	struct python_visitor visitor = {list_global, spanning, .oldest = MAX_VARIABLES};

	spanning->namespace = namespace->node;
	if (!namespace->code) {
		spanning->is_ipython = ipython_is_namespace(spanning->python, namespace->address);
		graph_visit_namespace(spanning->graph, spanning->python, namespace, &visitor);
		return;
	}
	graph_for_each_edge(edge, spanning->graph, namespace->node) {
		struct variable local = {namespace->node, edge->target, STANDING_PUBLIC};

		if (edge->strength == STRENGTH_SURE)
			g_array_append_val(spanning->variables, local);
	}
}

static bool is_collection(const struct graph *graph, u32 node)
{
	const struct python_type *type = graph_label(graph, node)->type;

	return type && type->kind >= OBJECT_TUPLE &&
	       graph_node(graph, node)->edge_count > LEAST_COLLECTION_ITEMS;
}

/*
 * Makes a collection the parent of its items, except for functions and classes, which it only
 * refers to.
 */
static void claim_items(struct spanning *spanning, u32 collection, GArray *reserved)
{
	graph_for_each_edge(edge, spanning->graph, collection) {
		const struct python_type *type = graph_label(spanning->graph, edge->target)->type;
		bool is_code =
			type && (type->kind == OBJECT_FUNCTION || type->kind == OBJECT_TYPE ||
				 type->kind == OBJECT_LRU_CACHE);

		if (edge->strength == STRENGTH_SURE && !is_code)
			reserve(spanning, edge->target, collection, reserved);
	}
}

/*
 * Gives the objects that the user's variables refer to their parent before any other path can.
 * Returns them without visiting their children, so that the caller can handle libraries' globals
 * first.
 */
static GArray *reserve_for_user(struct spanning *spanning, u32 callback_depth)
{
	GArray *reserved = array_new(u32);

	g_array_set_size(spanning->variables, 0);
	array_for_each(const struct namespace, namespace, spanning->graph->namespaces)
		if (namespace->is_user &&
		    MIN(namespace->callback_depth, MAX_CALLBACK_DEPTH) == callback_depth)
			list_variables(spanning, namespace);
	array_for_each(const struct variable, variable, spanning->variables)
		if (variable->standing == STANDING_PUBLIC &&
		    is_collection(spanning->graph, variable->target) &&
		    reserve(spanning, variable->target, variable->namespace, reserved))
			claim_items(spanning, variable->target, reserved);
	for (enum standing standing = 0; standing <= STANDING_OUTPUTS; standing++)
		array_for_each(const struct variable, variable, spanning->variables)
			if (variable->standing == standing &&
			    reserve(spanning, variable->target, variable->namespace, reserved) &&
			    standing == STANDING_OUTPUTS)
				claim_children(spanning, variable->target, STRENGTH_SURE, reserved);
	return reserved;
}

static void claim_of_kind(struct spanning *spanning, enum node_kind kind)
{
	for (u32 i = 0; i < spanning->graph->nodes->len; i++)
		if (graph_node(spanning->graph, i)->kind == kind)
			reserve(spanning, i, PARENT_ROOT, spanning->tree.order);
}

static void spread_from_roots(struct spanning *spanning)
{
	const struct graph *graph = spanning->graph;
	GArray *order = spanning->tree.order;

	array_for_each(const u32, anchor, graph->anchors)
		reserve(spanning, *anchor, PARENT_ROOT, order);
	array_for_each(const struct namespace, namespace, graph->namespaces)
		reserve(spanning, namespace->node, PARENT_ROOT, order);
	/* A callback's arguments are short-lived, so its callers' variables go first. */
	for (u32 depth = 0; depth <= MAX_CALLBACK_DEPTH; depth++) {
		g_autoptr(GArray) reserved = reserve_for_user(spanning, depth);

		array_for_each(const struct namespace, namespace, graph->namespaces)
			if (!depth && !namespace->is_user && !namespace->code)
				claim_children(spanning, namespace->node, STRENGTH_SURE, order);
		u32 first = order->len;

		g_array_append_vals(order, reserved->data, reserved->len);
		spread(spanning, first, STRENGTH_SURE);
		spread(spanning, first, STRENGTH_LIKELY);
	}
	for (enum edge_strength weakest = 0; weakest <= STRENGTH_INCIDENTAL; weakest++)
		spread(spanning, 0, weakest);
	claim_of_kind(spanning, NODE_GLOBALS);
	spread(spanning, 0, STRENGTH_GUESSED);
	u32 first = order->len;

	claim_of_kind(spanning, NODE_STACK);
	spread(spanning, first, STRENGTH_GUESSED);
	spread(spanning, 0, STRENGTH_INNER);
}

/*
 * Marks the unreached objects that have more references than other unreached nodes account for.
 * Something that we missed holds them, so they are not garbage.
 */
static void claim_held(struct spanning *spanning)
{
	const struct graph *graph = spanning->graph;
	g_autofree u32 *counts = g_new0(u32, graph->nodes->len + 1);

	for (u32 i = 0; i < graph->nodes->len; i++)
		if (spanning->tree.parents[i] == PARENT_NONE)
			graph_for_each_edge(edge, graph, i)
				counts[edge->target] += edge->strength != STRENGTH_NONE;
	for (int wants_count = 1; wants_count >= 0; wants_count--)
		for (u32 i = 0; i < graph->nodes->len; i++)
			if ((graph_node(graph, i)->references > 0) == wants_count &&
			    counts[i] < MAX(graph_node(graph, i)->references, 1))
				claim_tree(spanning, i, PARENT_UNKNOWN);
}

static bool is_unchanged(const struct census_subject *subject, const struct graph *graph, u32 index)
{
	const struct node *node = graph_node(graph, index);
	struct python_object object = {node_address(node), .type = graph_label(graph, index)->type};

	object.header_references =
		cpython_read_references(subject->python->layout, &subject->direct, object.address);
	return object.header_references &&
	       python_references(subject->python, &object) == node->references;
}

/*
 * A tensor and its TensorImpl refer to each other, which in a busy job can look like a cycle. A
 * pointer of CuPy's is left for its array to claim.
 */
static bool may_be_in_cycle(const struct graph *graph, u32 node)
{
	const struct python_type *type = graph_label(graph, node)->type;

	return type && type->flags & CPYTHON_FLAG_COLLECTED &&
	       graph_label(graph, node)->role != LABEL_TENSOR &&
	       graph_label(graph, node)->cupy != CUPY_POINTER;
}

static void claim_uncollectable(struct spanning *spanning)
{
	g_autoptr(GArray) cycles = find_uncollectable_cycles(spanning->graph, &spanning->tree);

	array_for_each(const u32, node, cycles)
		claim_tree(spanning, *node, PARENT_UNKNOWN);
}

static void claim_garbage(const struct census_subject *subject, struct spanning *spanning)
{
	const struct graph *graph = spanning->graph;
	u32 checked = 0, changed = 0;

	for (u32 i = 0; i < graph->nodes->len; i++) {
		if (spanning->tree.parents[i] != PARENT_NONE || !may_be_in_cycle(graph, i))
			continue;
		bool is_garbage = checked < MAX_CHECKED_CYCLES ? is_unchanged(subject, graph, i)
							       : changed < checked / 2;

		changed += checked < MAX_CHECKED_CYCLES && !is_garbage;
		checked += checked < MAX_CHECKED_CYCLES;
		claim_tree(spanning, i, is_garbage ? PARENT_GARBAGE : PARENT_UNKNOWN);
	}
	for (u32 i = 0; i < graph->nodes->len; i++)
		claim_tree(spanning, i, PARENT_UNKNOWN);
}

/*
 * For a block with no reference count, keeps only the guessed edge from its parent in the tree.
 * Likely edges to it from unreached nodes are dropped too: in a busy job, those nodes belong to the
 * next step and were created during the census.
 */
static void strike_other_guesses(const struct graph *graph, const struct tree *tree,
				 u32 reached_count)
{
	for (u32 at = 0; at < tree->order->len; at++) {
		u32 node = g_array_index(tree->order, u32, at);

		graph_prefetch(graph, tree->order, &g_array_index(tree->order, u32, at));
		graph_for_each_edge(edge, graph, node)
			if ((edge->strength >= STRENGTH_GUESSED ||
			     (edge->strength == STRENGTH_LIKELY && at >= reached_count)) &&
			    tree->parents[edge->target] != node &&
			    !graph_node(graph, edge->target)->references)
				edge->strength = STRENGTH_NONE;
	}
}

struct tree census_span(struct census_subject *subject, struct graph *graph)
{
	u32 count = graph->nodes->len;
	g_autofree bool *has_no_more = g_new0(bool, count + 1);
	struct spanning spanning = {
		.has_no_more = has_no_more,
		.python = subject->python,
		.graph = graph,
		.tree = {g_new(u32, count + 1), g_array_sized_new(FALSE, FALSE, sizeof(u32), count),
			 NULL},
		.variables = array_new(struct variable),
	};
	struct tree *tree = &spanning.tree;

	memset(tree->parents, 0xff, count * sizeof(u32));
	spread_from_roots(&spanning);
	u32 reached_count = tree->order->len;

	if (!graph->partial) {
		claim_held(&spanning);
		claim_uncollectable(&spanning);
		claim_garbage(subject, &spanning);
	}
	strike_other_guesses(graph, tree, reached_count);
	g_array_unref(spanning.variables);
	return *tree;
}

void tree_weigh(struct tree *tree, const struct graph *graph)
{
	tree->weights = g_new0(double, graph->nodes->len + 1);
	for (u32 i = tree->order->len; i--;) {
		u32 node = g_array_index(tree->order, u32, i);

		tree->weights[node] += (double)graph_bytes(graph, node);
		if (tree_is_node(tree->parents[node]))
			tree->weights[tree->parents[node]] += tree->weights[node];
	}
}

void tree_clear(struct tree *tree)
{
	g_clear_pointer(&tree->parents, g_free);
	g_clear_pointer(&tree->order, g_array_unref);
	g_clear_pointer(&tree->weights, g_free);
}

bool tree_is_below(const struct tree *tree, u32 node, u32 above, u32 steps)
{
	while (steps-- && tree_is_node(node))
		if ((node = tree->parents[node]) == above)
			return true;
	return false;
}
