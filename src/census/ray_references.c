/* Looks for Ray's ObjectRefs in a container's newest items, and in the graph of a census. */
#include "census/ray_references.h"

#include "census/path_name.h"
#include "runtime/cpython/lookup_by_name.h"

#define NEWEST_ITEMS 4
/* The search inside one item goes this deep, and reads at most this many objects. */
#define MAX_DEPTH 3
#define MAX_OBJECTS 64
#define MAX_CHAIN_NODES 4096

struct reference_search {
	struct python_heap *heap;
	bool is_dict;
	u64 found[NEWEST_ITEMS * MAX_OBJECTS];
	u32 found_count, object_count, depth;
	u32 bringing_count; /* of the items that led to an ObjectRef which no earlier one did */
};

static bool is_reference(const struct python_type *type)
{
	return g_str_equal(type->name, "ray.ObjectRef") ||
	       g_str_equal(type->name, "ray._raylet.ObjectRef");
}

static void add_reference(struct reference_search *search, u64 address)
{
	for (u32 i = 0; i < search->found_count; i++)
		if (search->found[i] == address)
			return;
	if (search->found_count < G_N_ELEMENTS(search->found))
		search->found[search->found_count++] = address;
}

static void look_into(void *context, const struct python_edge *edge)
{
	struct reference_search *search = context;
	struct python_object object;

	if (edge->kind == EDGE_CLASS || search->object_count++ >= MAX_OBJECTS ||
	    !python_heap_object(search->heap, edge->child, &object))
		return;
	if (is_reference(object.type)) {
		add_reference(search, edge->child);
	} else if (search->depth < MAX_DEPTH &&
		   (object.type->kind == OBJECT_INSTANCE || object.type->kind >= OBJECT_LRU_LINK)) {
		search->depth++;
		python_visit_object(
			search->heap, &object,
			&(struct python_visitor){look_into, search, .oldest = MAX_OBJECTS});
		search->depth--;
	}
}

static void take_item(void *context, const struct python_edge *edge)
{
	struct reference_search *search = context;
	u32 count = search->found_count;

	/* A dict's key is searched together with its value. */
	if (edge->kind == EDGE_KEY && search->is_dict)
		return;
	search->object_count = 0;
	if (edge->kind == EDGE_VALUE)
		look_into(search, &(struct python_edge){edge->label, EDGE_KEY, edge->label});
	look_into(search, edge);
	search->bringing_count += search->found_count > count;
}

bool ray_references_pile_up(struct python_heap *heap, const struct python_object *container)
{
	struct reference_search search = {heap, .is_dict = container->type->kind != OBJECT_SET};

	python_visit_items(heap, container,
			   &(struct python_visitor){take_item, &search, .newest = NEWEST_ITEMS});
	return search.bringing_count > 1;
}

struct reference_count {
	u64 key; /* the container's node, plus one */
	s64 count;
};

/*
 * Returns the container with most ObjectRefs in its items; of nested ones with as many, the inner
 * one. A module's or a frame's own variables are no container. The count is 0 if there is none.
 */
static struct reference_count fullest_container(const struct survey *survey)
{
	struct table counts = TABLE_OF(struct reference_count);
	struct reference_count most = {0};

	array_for_each(const u32, node, survey->tree.order) {
		const struct python_type *type = graph_label(&survey->graph, *node)->type;
		u32 above = survey->tree.parents[*node];

		if (!type || !is_reference(type))
			continue;
		for (u32 depth = 0; depth <= MAX_DEPTH && tree_is_node(above) &&
				    tree_is_node(survey->tree.parents[above]);
		     depth++, above = survey->tree.parents[above]) {
			type = graph_label(&survey->graph, above)->type;
			if (!type || type->kind < OBJECT_TUPLE)
				continue;
			struct reference_count *known = table_put(&counts, above + 1ULL, NULL);

			known->count += graph_count(&survey->graph, *node);
			if (known->count > most.count)
				most = *known;
		}
	}
	table_clear(&counts);
	return most;
}

void census_note_ray_references(struct survey *survey, struct snapshot *out)
{
	struct python_heap *python = survey->subject->python;

	if (!python || survey->is_for_growth || !python_find_module(python, "ray._raylet"))
		return;
	struct reference_count most = fullest_container(survey);
	g_autoptr(GArray) chain = array_new(u32);

	if (most.count <= 1)
		return;
	for (u32 node = most.key - 1; tree_is_node(node) && chain->len < MAX_CHAIN_NODES;
	     node = survey->tree.parents[node])
		g_array_prepend_val(chain, node);
	g_auto(PathName) name = path_name_of(survey, chain, NULL);

	if (name.root)
		snapshot_note(out,
			      "in pid %d, `%s` has %s%" PRId64
			      " ObjectRefs; Ray keeps the object of each until it is dropped, "
			      "and a large one is in " RAY_STORE_NAME,
			      survey->subject->pid, name.text->str,
			      survey->graph.scales ? "about " : "", most.count);
}
