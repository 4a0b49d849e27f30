/* Visits a variable's items and suspended frames, and adds up the values that have the same name.
 */
#include "census/variable_parts.h"

#include "census/container_bounds.h"
#include "census/variables.h"
#include "model/field_tables.h"
#include "runtime/cpython/lookup_by_name.h"
#include "runtime/cpython/reference_path_text.h"

#define MAX_ITEMS 4096
#define MAX_NAMES 64
/* Lengths come from the target, and their sums must not overflow. */
#define MAX_LENGTH ((s64)UINT32_MAX)

struct part_sum {
	u64 key; /* from the address of its name, which is shared since Python interns names */
	struct python_edge edge;
	u64 item, code;
	struct variable_part part;
};

struct part_reading {
	const struct survey *survey;
	u32 above; /* the node that a value must be below, so that shared ones do not count */
	u64 item;  /* the item that is being read, or 0 for a frame */
	u64 code;  /* the code of the frame that is being read, or 0 for an item */
	struct table sums; /* struct part_sum */
};

static void add_value(void *context, const struct python_edge *edge)
{
	struct part_reading *reading = context;
	const struct survey *survey = reading->survey;
	struct python_heap *python = survey->subject->python;
	u32 node = graph_find_object(&survey->graph, edge->child);
	u64 key = hash_mix(reading->code, edge->label) | 1;
	struct python_object value;

	if (edge->kind > EDGE_VALUE || edge->kind == EDGE_INDEX || node == NO_NODE ||
	    !tree_is_below(&survey->tree, node, reading->above, 2 * MAX_HIDDEN_STEPS) ||
	    !python_heap_object(python, edge->child, &value) ||
	    (reading->sums.count >= MAX_NAMES && !table_find(&reading->sums, key)))
		return;
	bool added;
	struct part_sum *sum = table_put(&reading->sums, key, &added);
	struct variable_part *part = &sum->part;
	s64 max_length = MIN(census_max_length(survey, node), MAX_LENGTH);

	if (added)
		*sum = (struct part_sum){key, *edge, reading->item, reading->code,
					 .part = {.type = graph_label(&survey->graph, node)->name,
						  .is_local = reading->code}};
	part->value_count++;
	part->bytes = (s64)MIN((double)part->bytes + survey->tree.weights[node], FIELD_LIMIT);
	part->items += CLAMP(python_length(python, &value), 0, MAX_LENGTH);
	part->max_items =
		max_length < 0 || part->max_items < 0 ? UNKNOWN : part->max_items + max_length;
}

static void read_item(void *context, const struct python_edge *edge)
{
	struct part_reading *reading = context;
	struct python_heap *python = reading->survey->subject->python;
	struct python_object item;

	if (!python_heap_object(python, edge->child, &item) || item.type->kind == OBJECT_GENERATOR)
		return;
	reading->item = item.address;
	python_visit_object(python, &item,
			    &(struct python_visitor){add_value, reading, .oldest = MAX_NAMES});
}

static void read_items(struct part_reading *reading, const struct tally *variable)
{
	const struct survey *survey = reading->survey;
	struct python_object collection;

	reading->above = variable->node;
	if (variable->node != NO_NODE && variable->items > 0 && variable->items <= MAX_ITEMS &&
	    survey_object(survey, variable->node, &collection))
		python_visit_items(
			survey->subject->python, &collection,
			&(struct python_visitor){read_item, reading, .oldest = MAX_ITEMS});
}

static void read_generator(struct part_reading *reading, u32 node)
{
	struct python_heap *python = reading->survey->subject->python;
	struct python_object generator;
	u64 frame = survey_object(reading->survey, node, &generator)
			    ? python_generator_frame(python, &generator)
			    : 0;

	reading->above = node;
	reading->item = 0;
	reading->code = frame ? python_frame_code(python, frame) : 0;
	if (reading->code && python_is_user_code(python, reading->code))
		python_visit_frame(
			python, frame,
			&(struct python_visitor){add_value, reading, .oldest = MAX_NAMES});
}

/* Returns a new string, or NULL if the part has no name that a user could type. */
static char *name_of(struct python_heap *python, const struct tally *variable,
		     const struct part_sum *sum)
{
	GString *name = g_string_new(NULL);

	if (sum->code)
		python_append_function(python, sum->code, name);
	else
		g_string_printf(name, "%s[*]", variable->name);
	bool is_named = name->len && python_append_edge(python, sum->item, &sum->edge, name) &&
			!python_ends_with_placeholder(name->str);

	return g_string_free(name, !is_named);
}

static void clear_part(void *part)
{
	g_free(((struct variable_part *)part)->name);
}

GArray *census_list_parts(const struct survey *survey, const struct tally *variable,
			  const GArray *generators)
{
	struct part_reading reading = {survey, .sums = TABLE_OF(struct part_sum)};
	GArray *parts = array_new(struct variable_part);
	u32 count = 0;

	g_array_set_clear_func(parts, clear_part);
	if (variable->variance > 0)
		return parts;
	read_items(&reading, variable);
	array_for_each(const u32, node, generators)
		if (tally_at(&survey->tallies, survey->tallies.of_node[*node]) == variable &&
		    count++ < MAX_ITEMS)
			read_generator(&reading, *node);
	table_for_each(struct part_sum, sum, &reading.sums) {
		sum->part.name = name_of(survey->subject->python, variable, sum);
		if (sum->part.name)
			g_array_append_val(parts, sum->part);
	}
	table_clear(&reading.sums);
	return parts;
}
