/* Measures how much memory the user's objects leave in doubt, and decides whether to read on. */
#include "census/brief_walk.h"

#include "runtime/cpython/lookup_by_name.h"

/* Reading this many more blocks takes about half a second, which is not worth saving. */
#define CHEAP_BLOCKS (1 << 18)

void brief_walk_begin(struct graph_walk *walk)
{
	if (!walk->subject->limits.max_doubtful_bytes)
		return;
	walk->user_modules = g_hash_table_new(NULL, NULL);
	array_for_each(const struct namespace, namespace, walk->graph->namespaces)
		if (namespace->is_user && !namespace->code)
			python_add_user_module(walk->subject->python, walk->user_modules,
					       namespace->address);
}

/* A library's classes lead to all of its other classes and their code. */
bool brief_walk_skips_object(const struct graph_walk *walk, const struct python_object *object)
{
	return walk->user_modules &&
	       python_is_library_class(walk->subject->python, walk->user_modules, object);
}

/* Blocks of unknown layout lead to Arrow's and TensorFlow's buffers, which have known classes. */
static bool leads_to_known_buffers(const struct label *label)
{
	return label->is_arrow || label->element_bytes;
}

/* A single stale pointer can lead to all of a library's native structures. */
bool brief_walk_skips_block(struct graph_walk *walk, const struct node *node)
{
	if (!walk->user_modules || !node->is_far || node->kind != NODE_NATIVE)
		return false;
	u32 label = label_of_class(&walk->labeller, node->start);

	return !leads_to_known_buffers(graph_label_at(walk->graph, label));
}

void brief_walk_pass_on(const struct graph_walk *walk, u32 first)
{
	const struct graph *graph = walk->graph;
	const struct label *label = graph_label(graph, walk->current);
	bool is_unknown = graph_node(graph, walk->current)->kind == NODE_NATIVE && !label->torch &&
			  !leads_to_known_buffers(label);

	if (walk->user_modules)
		graph_for_each_edge(edge, graph, walk->current)
			if (!is_unknown || edge->target >= first)
				graph_node(graph, edge->target)->is_far = is_unknown;
}

/* Only a walk of the libraries' objects finds the GPU pools of frameworks other than PyTorch. */
static bool may_have_other_pools(const struct census_subject *subject)
{
	array_for_each(const struct proc_mapping, mapping, subject->maps.mappings) {
		const char *file = strrchr(mapping->path, '/');

		for (enum framework each = 0; file && each < FRAMEWORK_COUNT; each++)
			for (const char *const *library = frameworks[each].cache_libraries;
			     each != FRAMEWORK_PYTORCH && *library; library++)
				if (g_str_has_prefix(file + 1, *library))
					return true;
	}
	return python_find_module(subject->python, "cupy");
}

/* Returns a new array, by node: how many edges lead to it. */
static u32 *count_references(const struct graph *graph)
{
	u32 *seen = g_new0(u32, graph->nodes->len + 1);

	for (u32 i = 0; i < graph->nodes->len; i++)
		graph_for_each_edge(edge, graph, i)
			seen[edge->target]++;
	return seen;
}

/*
 * An object with more references than the walk has seen may be kept by a library too, and so may
 * all that it leads to.
 */
static void mark_kept_elsewhere(const struct graph_walk *walk, const u32 *seen)
{
	const struct graph *graph = walk->graph;
	g_autoptr(GArray) queue = array_new(u32);

	for (u32 i = walk->root_count; i < graph->nodes->len; i++) {
		graph_node(graph, i)->may_be_kept_elsewhere =
			seen[i] < graph_node(graph, i)->references;
		if (graph_node(graph, i)->may_be_kept_elsewhere)
			g_array_append_val(queue, i);
	}
	for (u32 at = 0; at < queue->len; at++) {
		graph_for_each_edge(edge, graph, g_array_index(queue, u32, at)) {
			u32 target = edge->target;

			if (target < walk->root_count || edge->strength >= STRENGTH_GUESSED ||
			    graph_node(graph, target)->may_be_kept_elsewhere)
				continue;
			graph_node(graph, target)->may_be_kept_elsewhere = true;
			g_array_append_val(queue, target);
		}
	}
}

/*
 * A running function holds references that the walk may miss, but only to a few of a long
 * container's items. So the other references to such items count against its retained size.
 */
static void mark_shared_items(const struct graph *graph, const u32 *seen)
{
	for (u32 i = 0; i < graph->nodes->len; i++)
		if (graph_length(graph, i))
			graph_for_each_edge(edge, graph, i)
				graph_node(graph, edge->target)->has_unseen_owner =
					seen[edge->target] <
					graph_node(graph, edge->target)->references;
}

struct free_sum {
	const struct resident_map *resident;
	s64 bytes;
};

static void add_if_free(void *context, const struct heap_block *run)
{
	struct free_sum *sum = context;

	if (!heap_block_is_used(run))
		sum->bytes += resident_map_bytes(sum->resident, run->range.start, run->range.end);
}

/* The bytes, on the host and on GPUs, that are neither free nor kept only by what has been read. */
static s64 bytes_in_doubt(const struct graph_walk *walk)
{
	const struct census_subject *subject = walk->subject;
	struct free_sum free = {&subject->resident, 0};
	s64 device_bytes = census_subject_cached_bytes(subject, true);

	heap_map_visit_runs(&walk->graph->heap, add_if_free, &free);
	s64 host_bytes = subject->resident.total_bytes - free.bytes;

	array_for_each(const struct node, node, walk->graph->nodes) {
		if (node->may_be_kept_elsewhere || !node->is_read)
			continue;
		if (node->kind == NODE_DEVICE)
			device_bytes -= (s64)node->bytes;
		else
			host_bytes -= resident_map_bytes(&subject->resident, node->start,
							 node->start + node->bytes);
	}
	return MAX(host_bytes, 0) + MAX(device_bytes, 0);
}

static bool can_be_brief(struct graph_walk *walk)
{
	struct census_subject *subject = walk->subject;
	struct graph *graph = walk->graph;

	if (subject->is_late || graph->partial || graph_count_blocks_left(graph) <= CHEAP_BLOCKS ||
	    (subject->caches && may_have_other_pools(subject)))
		return false;
	census_subject_read_caches(subject);
	g_autofree u32 *seen = count_references(graph);

	mark_kept_elsewhere(walk, seen);
	graph->doubtful_bytes = bytes_in_doubt(walk);
	return graph->doubtful_bytes <= subject->limits.max_doubtful_bytes;
}

void brief_walk_decide(struct graph_walk *walk)
{
	struct graph *graph = walk->graph;

	graph->is_brief = walk->user_modules && can_be_brief(walk);
	if (!graph->is_brief)
		g_clear_pointer(&walk->user_modules, g_hash_table_unref);
	for (u32 i = 0; graph->is_brief && i < walk->root_count; i++)
		graph_node(graph, i)->is_read = true;
}

void brief_walk_end(struct graph_walk *walk)
{
	g_clear_pointer(&walk->user_modules, g_hash_table_unref);
	if (!walk->graph->is_brief)
		return;
	g_autofree u32 *seen = count_references(walk->graph);

	mark_kept_elsewhere(walk, seen);
	mark_shared_items(walk->graph, seen);
}
