/* Visits each item of a collection, and adds up the values that have the same name in all. */
#include "census/item_attributes.h"

#include "census/variables.h"
#include "runtime/cpython/reference_path_text.h"

#define MAX_ITEMS 4096
#define MAX_ATTRIBUTES 64
/* Lengths come from the target, and their sums must not overflow. */
#define MAX_LENGTH ((s64)UINT32_MAX)

struct attribute_sum {
	u64 label; /* the address of its name, which the items share since Python interns names */
	struct python_edge edge;
	u64 item;
	u32 node;
	double bytes;
	s64 items, max_items;
};

struct item_reading {
	const struct survey *survey;
	u32 collection;
	u64 item;
	struct table sums; /* struct attribute_sum */
};

static void add_attribute(void *context, const struct python_edge *edge)
{
	struct item_reading *reading = context;
	const struct survey *survey = reading->survey;
	u32 node = graph_find_object(&survey->graph, edge->child);
	bool is_named = edge->kind == EDGE_ATTRIBUTE || edge->kind == EDGE_MEMBER ||
			edge->kind == EDGE_VALUE;

	if (!is_named || !edge->label || node == NO_NODE ||
	    !tree_is_below(&survey->tree, node, reading->collection, 2 * MAX_HIDDEN_STEPS))
		return;
	struct attribute_sum *sum = table_find(&reading->sums, edge->label);

	if (!sum && reading->sums.count < MAX_ATTRIBUTES) {
		sum = table_put(&reading->sums, edge->label, NULL);
		*sum = (struct attribute_sum){edge->label, *edge, reading->item, .node = node};
	}
	struct python_heap *python = survey->subject->python;
	struct python_object value;

	if (!sum || !python_heap_object(python, edge->child, &value))
		return;
	s64 max_length = MIN(python_max_length(python, &value), MAX_LENGTH);

	sum->bytes += survey->tree.weights[node];
	sum->items += CLAMP(python_length(python, &value), 0, MAX_LENGTH);
	sum->max_items =
		max_length < 0 || sum->max_items < 0 ? UNKNOWN : sum->max_items + max_length;
}

static void read_item(void *context, const struct python_edge *edge)
{
	struct item_reading *reading = context;
	struct python_heap *python = reading->survey->subject->python;
	struct python_object item;

	if (!python_heap_object(python, edge->child, &item))
		return;
	reading->item = item.address;
	python_visit_object(
		python, &item,
		&(struct python_visitor){add_attribute, reading, .oldest = MAX_ATTRIBUTES});
}

static void clear_attribute(void *attribute)
{
	g_free(((struct item_attribute *)attribute)->name);
}

GArray *census_sum_item_attributes(const struct survey *survey, const struct tally *variable)
{
	struct python_heap *python = survey->subject->python;
	struct item_reading reading = {survey, variable->node,
				       .sums = TABLE_OF(struct attribute_sum)};
	GArray *attributes = array_new(struct item_attribute);
	struct python_object collection;

	g_array_set_clear_func(attributes, clear_attribute);
	if (variable->node == NO_NODE || variable->items <= 0 || variable->items > MAX_ITEMS ||
	    variable->variance > 0 ||
	    !python_heap_object(python, node_address(graph_node(&survey->graph, variable->node)),
				&collection))
		return attributes;
	python_visit_items(python, &collection,
			   &(struct python_visitor){read_item, &reading, .oldest = MAX_ITEMS});
	table_for_each(const struct attribute_sum, sum, &reading.sums) {
		g_autoptr(GString) name = g_string_append(g_string_new(variable->name), "[*]");

		if (!python_append_edge(python, sum->item, &sum->edge, name) ||
		    python_ends_with_placeholder(name->str))
			continue;
		struct item_attribute attribute = {g_strdup(name->str),
						   graph_label(&survey->graph, sum->node)->name,
						   (s64)sum->bytes, sum->items, sum->max_items};

		g_array_append_val(attributes, attribute);
	}
	table_clear(&reading.sums);
	return attributes;
}
