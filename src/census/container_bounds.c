/* A queue of the standard library checks its bound itself, and keeps its items in a plain deque. */
#include "census/container_bounds.h"

#include "runtime/cpython/lookup_by_name.h"
#include "runtime/torch/modules.h"

#define MAX_ATTRIBUTES 64
/* An attribute is below its object, or below the dict of that object and its table. */
#define ATTRIBUTE_STEPS 3

static const struct queue_row {
	const char *class, *items, *bound;
} queue_rows[] = {
	{"Queue", "queue", "maxsize"},   /* queue.Queue */
	{"Queue", "_queue", "_maxsize"}, /* asyncio.Queue */
};

static s64 bound_of_queue(struct python_heap *python, const struct python_object *queue, u64 items)
{
	for (const struct queue_row *row = queue_rows; row < queue_rows + G_N_ELEMENTS(queue_rows);
	     row++) {
		struct python_object bound;
		s64 value;

		if (python_type_derives(queue->type, row->class) &&
		    python_find_global(python, queue->address, row->items, MAX_ATTRIBUTES) ==
			    items &&
		    python_heap_object(
			    python,
			    python_find_global(python, queue->address, row->bound, MAX_ATTRIBUTES),
			    &bound) &&
		    python_read_integer(python, &bound, &value) && value > 0)
			return value;
	}
	return UNKNOWN;
}

s64 census_max_length(const struct survey *survey, u32 node)
{
	struct python_heap *python = survey->subject->python;
	struct python_object container, above;

	if (!survey_object(survey, node, &container) || container.type->kind < OBJECT_TUPLE)
		return UNKNOWN;
	s64 most = python_max_length(python, &container);

	for (u32 steps = 0; most < 0 && steps < ATTRIBUTE_STEPS; steps++) {
		if (!tree_is_node(node = survey->tree.parents[node]))
			break;
		if (survey_object(survey, node, &above))
			most = bound_of_queue(python, &above, container.address);
	}
	return most;
}
