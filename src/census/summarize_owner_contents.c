/*
 * Describes the contents of each owner. Each node belongs to a *thing*: the nearest object at or
 * above it that a programmer would count. For example, a tensor's storage belongs to the tensor,
 * and an array's data to the array.
 */
#include "census/summarize_owner_contents.h"

#include "base/text.h"
#include "runtime/numpy/array.h"

/* A view is reported if the buffer that it keeps alive is this many times its own size. */
#define VIEW_TIMES 4
#define IS_COUNTED 0x80

/* The sum of all things of one type (label) in one owner (tally). */
struct sort {
	u64 key;
	u32 tally, label;
	s64 bytes, count;
	/*
	 * For tensors and arrays: the nodes of the first one, the last one, and the one with the
	 * largest buffer.
	 */
	u32 samples[3];
	s64 least_buffer_bytes, most_buffer_bytes;
};

struct sorting {
	struct survey *survey;
	u32 *things;
	u8 *routes; /* by node: enum route, plus the IS_COUNTED flag */
	struct table sorts;
	s64 (*route_bytes)[ROUTE_COUNT];
};

static bool has_shape(const struct label *label)
{
	return label->torch == TORCH_TENSOR || label->role == LABEL_ARRAY ||
	       label->cupy == CUPY_ARRAY;
}

static u32 thing_of(const struct sorting *sorting, u32 node, u32 parent)
{
	const struct graph *graph = &sorting->survey->graph;
	const struct label *label = graph_label(graph, node);

	if (parent == NO_NODE)
		return node;
	const struct label *above = graph_label(graph, sorting->things[parent]);

	/* A view's base is a part of the view, and a C++ object is a part of its Python wrapper. */
	if (label->role == LABEL_ARRAY && above->role == LABEL_ARRAY &&
	    graph_node(graph, parent)->edge_count <= 3)
		return sorting->things[parent];
	if (above->cupy == CUPY_ARRAY &&
	    (label->cupy == CUPY_POINTER || label->cupy == CUPY_POOLED))
		return sorting->things[parent];
	if (label->type || label->torch == TORCH_TENSOR || label->torch == TORCH_NODE ||
	    label->is_arrow_buffer || !above->name)
		return node;
	return sorting->things[parent];
}

static enum route route_of(const struct sorting *sorting, u32 node, u32 parent)
{
	const struct label *label = graph_label(&sorting->survey->graph, node);
	enum route above = parent == NO_NODE ? ROUTE_DIRECT : sorting->routes[parent] & ~IS_COUNTED;

	if (above != ROUTE_DIRECT)
		return above;
	return label->role == LABEL_EXCEPTION ? ROUTE_EXCEPTION
	       : label->torch == TORCH_NODE   ? ROUTE_GRAPH
					      : ROUTE_DIRECT;
}

static void count_buffer(struct sorting *sorting, struct sort *sort, u32 thing, s64 bytes)
{
	if (sorting->routes[thing] & IS_COUNTED)
		return;
	sorting->routes[thing] |= IS_COUNTED;
	bool is_first = !sort->count;

	sort->count += graph_count(&sorting->survey->graph, thing);
	if (is_first)
		sort->samples[0] = thing;
	sort->samples[1] = thing;
	if (bytes >= sort->most_buffer_bytes)
		sort->samples[2] = thing;
	sort->least_buffer_bytes = is_first ? bytes : MIN(sort->least_buffer_bytes, bytes);
	sort->most_buffer_bytes = MAX(sort->most_buffer_bytes, bytes);
}

static void sort_node(struct sorting *sorting, u32 node)
{
	const struct survey *survey = sorting->survey;
	const struct node *read = graph_node(&survey->graph, node);
	u32 tally = survey->tallies.of_node[node], parent = survey->tree.parents[node];

	if (!tree_is_node(parent) || survey->tallies.of_node[parent] != tally)
		parent = NO_NODE;
	u32 thing = sorting->things[node] = thing_of(sorting, node, parent);
	u32 label = graph_node(&survey->graph, thing)->label;

	sorting->routes[node] = route_of(sorting, node, parent);
	sorting->route_bytes[tally][sorting->routes[node]] += graph_bytes(&survey->graph, node);
	struct sort *sort = table_put(&sorting->sorts, (u64)(tally + 1) << 32 | label, NULL);

	sort->tally = tally;
	sort->label = label;
	sort->bytes += graph_bytes(&survey->graph, node);
	/*
	 * A tensor or array that shares another's buffer is not counted. The small block that holds
	 * an array's dimensions is not taken for its buffer.
	 */
	if (!has_shape(graph_label(&survey->graph, thing)))
		sort->count += thing == node ? graph_count(&survey->graph, node) : 0;
	else if (read->kind == NODE_DEVICE ||
		 (read->kind == NODE_DATA &&
		  survey->tree.weights[node] * 2 >= survey->tree.weights[parent]) ||
		 (read->kind == NODE_DATA && graph_label(&survey->graph, parent)->torch))
		count_buffer(sorting, sort, thing, (s64)read->bytes);
}

/* Checks that the tensor is unchanged: in a busy job, another may have reused its address. */
static bool has_same_storage(const struct survey *survey, u32 tensor)
{
	const struct remote *memory = &survey->subject->memory;
	u64 address =
		torch_read_links(memory, node_address(graph_node(&survey->graph, tensor))).storage;
	struct torch_storage storage;

	graph_for_each_edge(edge, &survey->graph, tensor)
		if (node_address(graph_node(&survey->graph, edge->target)) == address &&
		    torch_read_storage(memory, address, &storage))
			graph_for_each_edge(to_data, &survey->graph, edge->target)
				if (storage.data -
					    graph_node(&survey->graph, to_data->target)->start <=
				    2 * PAGE_BYTES)
					return true;
	return false;
}

static bool read_shape(const struct survey *survey, u32 node, struct array_shape *out)
{
	u64 address = node_address(graph_node(&survey->graph, node));
	struct numpy_array array;

	if (graph_label(&survey->graph, node)->torch)
		return has_same_storage(survey, node) &&
		       torch_read_shape(&survey->subject->memory, address, out);
	if (graph_label(&survey->graph, node)->cupy)
		return cupy_read_shape(survey->subject->python, address, out);
	if (!numpy_read_array(&survey->subject->memory, survey->subject->python->layout, address,
			      &array))
		return false;
	*out = array.shape;
	return true;
}

static char *spell_shape(const struct array_shape *shape)
{
	GString *text = g_string_new(shape->element);

	g_string_append_c(text, '[');
	for (u32 i = 0; i < MIN(shape->dimension_count, MAX_SHAPE_DIMENSIONS); i++)
		g_string_append_printf(text, "%s%" PRIu64, i ? ", " : "", shape->dimensions[i]);
	g_string_append(text, shape->dimension_count > MAX_SHAPE_DIMENSIONS ? ", ...]" : "]");
	return g_string_free(text, FALSE);
}

/*
 * Appends the shapes of the tensors or arrays to `text`. Returns whether they are small views of
 * large buffers.
 */
static bool describe_shapes(const struct survey *survey, const struct sort *sort, GString *text)
{
	struct array_shape largest, other;

	if (!read_shape(survey, sort->samples[2], &largest))
		return false;
	g_autofree char *spelled = spell_shape(&largest);
	bool are_alike = sort->most_buffer_bytes - sort->least_buffer_bytes <=
			 MAX(sort->most_buffer_bytes / 8, 2 * (s64)PAGE_BYTES);

	for (u32 i = 0; i < 2; i++) {
		g_autofree char *sample =
			read_shape(survey, sort->samples[i], &other) ? spell_shape(&other) : NULL;

		are_alike &= !g_strcmp0(sample, spelled);
	}
	g_string_append_printf(text, ", %s%s", are_alike ? "" : "the largest ", spelled);
	if ((u64)sort->most_buffer_bytes / VIEW_TIMES < largest.bytes + PAGE_BYTES)
		return false;
	g_string_append_printf(
		text, are_alike && sort->count > 1 ? ", each a view of %s" : ", a view of %s",
		format_size(sort->most_buffer_bytes).text);
	return true;
}

static void describe(const struct sorting *sorting, const struct sort *sort)
{
	static const char *const endings[ROUTE_COUNT] = {
		[ROUTE_GRAPH] = ", in an autograd graph",
		[ROUTE_EXCEPTION] = ", in an exception's frames",
	};
	const struct survey *survey = sorting->survey;
	const struct label *label = graph_label_at(&survey->graph, sort->label);
	struct tally *tally = tally_at(&survey->tallies, sort->tally);
	const char *plural = sort->count == 1 ? "" : "s";
	GString *text = g_string_new(NULL);

	g_string_printf(text, "%s%" PRId64 " ", tally->variance > 0 ? "about " : "", sort->count);
	if (has_shape(label))
		g_string_append_printf(text, "%s%s", label->torch ? "tensor" : "array", plural);
	else if (label->is_arrow_buffer)
		g_string_append_printf(text, "Arrow buffer%s", plural);
	else if (label->name && tally->kind == OWNER_NATIVE && label->name == tally->type)
		g_string_append_printf(text, "object%s", plural);
	else if (label->name)
		g_string_append_printf(text, "%s object%s", label->name, plural);
	else
		g_string_append_printf(text, "block%s, of %s on average", plural,
				       format_size(sort->bytes / sort->count).text);
	if (has_shape(label) && describe_shapes(survey, sort, text))
		tally->route = ROUTE_VIEW;
	for (enum route route = ROUTE_GRAPH; route < ROUTE_COUNT; route++) {
		if (sorting->route_bytes[sort->tally][route] * 2 > tally_bytes(tally)) {
			tally->route = route;
			g_string_append(text, endings[route]);
		}
	}
	tally->contents = g_string_free(text, FALSE);
}

void census_describe_contents(struct survey *survey)
{
	u32 node_count = survey->graph.nodes->len, tally_count = survey->tallies.all->len;
	g_autofree u32 *things = g_new(u32, node_count + 1);
	g_autofree u8 *routes = g_malloc(node_count + 1);
	g_autofree void *route_bytes = g_new0(s64, (size_t)tally_count * ROUTE_COUNT);
	g_autofree const struct sort **largest = g_new0(const struct sort *, tally_count);
	struct sorting sorting = {survey, things, routes, TABLE_OF(struct sort), route_bytes};

	array_for_each(const u32, node, survey->tree.order)
		if (survey->tallies.of_node[*node] != survey->tallies.interpreter &&
		    tally_bytes(tally_at(&survey->tallies, survey->tallies.of_node[*node])) >=
			    survey->least_bytes)
			sort_node(&sorting, *node);
	table_for_each(const struct sort, sort, &sorting.sorts)
		if (sort->count &&
		    (!largest[sort->tally] || sort->bytes > largest[sort->tally]->bytes))
			largest[sort->tally] = sort;
	for (u32 i = 0; i < tally_count; i++)
		if (largest[i] && !tally_at(&survey->tallies, i)->contents)
			describe(&sorting, largest[i]);
	table_clear(&sorting.sorts);
}
