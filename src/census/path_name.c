/*
 * Writes a chain of nodes as a Python expression. At each object, it finds the attribute or item
 * that leads to one of the next nodes of the chain.
 */
#include "census/path_name.h"

#include "census/variables.h"
#include "runtime/cpython/reference_path_text.h"

#define END_ITEMS (1 << 15)
#define MAX_STEPS 32

struct step_search {
	struct survey *survey;
	const GArray *chain;
	GHashTable *passed_over;
	GString *text;
	u64 parent;            /* the address that its names are looked up by; 0 for a frame */
	u32 position;          /* the parent's index in `chain` */
	struct path_step step; /* its position is 0 until one is found */
};

static u32 node_at(const GArray *chain, u32 position)
{
	return g_array_index(chain, u32, position);
}

static void try_edge(void *context, const struct python_edge *edge)
{
	struct step_search *search = context;
	const struct graph *graph = &search->survey->graph;
	u32 last = MIN(search->position + MAX_HIDDEN_STEPS, search->chain->len - 1);

	for (u32 at = search->position + 1; at <= last && !search->step.position; at++) {
		if (edge->kind == EDGE_DICT || edge->kind == EDGE_INTERNAL ||
		    node_address(graph_node(graph, node_at(search->chain, at))) != edge->child)
			continue;
		gsize start = search->text->len;

		if (python_append_edge(search->survey->subject->python, search->parent, edge,
				       search->text) &&
		    !(search->passed_over &&
		      g_hash_table_contains(search->passed_over, search->text->str)))
			search->step = (struct path_step){at, edge->kind,
							  node_at(search->chain, search->position),
							  start, search->text->len};
		else
			g_string_truncate(search->text, start);
	}
}

static void find_step(struct step_search *search, const struct namespace *root)
{
	struct python_heap *python = search->survey->subject->python;
	const struct graph *graph = &search->survey->graph;
	struct python_visitor visitor = {try_edge, search, .oldest = END_ITEMS,
					 .newest = END_ITEMS};
	u32 node = node_at(search->chain, search->position);
	struct python_object object;

	search->step.position = 0;
	search->parent =
		!search->position && root->code ? 0 : node_address(graph_node(graph, node));
	if (!search->position)
		graph_visit_namespace(graph, python, root, &visitor);
	else if (graph_label(graph, node)->type &&
		 !graph_visit_early_names(graph, node, &visitor) &&
		 python_heap_object(python, search->parent, &object))
		python_visit_object(python, &object, &visitor);
}

/*
 * A user cannot type a placeholder such as `[<str>]` or `.<closure>`. The `.<locals>.` step of a
 * running function is the exception.
 */
static bool can_be_typed(const struct step_search *search)
{
	const char *step = search->text->str + search->step.start;

	return !strchr(step, '<') || (!search->position && search->step.kind == EDGE_LOCAL);
}

struct path_name path_name_of(struct survey *survey, const GArray *chain, GHashTable *passed_over)
{
	struct path_name name = {.steps = array_new(struct path_step)};

	array_for_each(const struct namespace, namespace, survey->graph.namespaces)
		if (namespace->node == node_at(chain, 0))
			name.root = namespace;
	if (!name.root)
		return name;
	name.text = census_name_namespace(survey->subject->python, name.root);
	struct step_search search = {survey, chain, passed_over, .text = name.text};
	bool is_typed = true;

	for (u32 count = 0; search.position + 1 < chain->len && count < MAX_STEPS; count++) {
		find_step(&search, name.root);
		if (!search.step.position) {
			g_string_append(name.text, INTERNAL_STEP);
			break;
		}
		is_typed &= can_be_typed(&search);
		if (is_typed)
			g_array_append_val(name.steps, search.step);
		search.position = search.step.position;
	}
	return name;
}

void path_name_clear(struct path_name *name)
{
	if (name->text)
		g_string_free(name->text, TRUE);
	g_array_unref(name->steps);
}
