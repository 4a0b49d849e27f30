/*
 * Estimates sizes from samples. If one item in N of a container was read, each of those items
 * represents N. A second, random sample of heap blocks checks these estimates. Any further bytes
 * that the second sample finds have no known owner.
 */
#include "census/estimate_from_sample.h"

/* Two estimates of the same blocks agree if they differ by at most 1/AGREEMENT_PARTS. */
#define AGREEMENT_PARTS 4

/* A group of blocks: those of one Python type or C++ class, or untyped ones of similar size. */
struct block_sort {
	u64 key;
	double inferred_bytes;  /* unread bytes, estimated from sampled container items */
	double unreached_bytes; /* unread bytes, estimated from randomly picked blocks */
};

static struct block_sort *sort_of(struct table *sorts, const struct node *node)
{
	return table_put(sorts, node->label ?: 1ULL << 32 | g_bit_storage(node->bytes), NULL);
}

/* Marks the nodes that are reached without any sampled edge. Their size is not scaled up. */
static bool *find_certain(const struct graph *graph, const struct tree *tree)
{
	bool *is_certain = g_new0(bool, graph->nodes->len + 1);
	g_autoptr(GArray) queue = array_new(u32);

	for (u32 i = 0; i < graph->reached_count; i++)
		if ((is_certain[i] = tree->parents[i] == PARENT_ROOT))
			g_array_append_val(queue, i);
	for (u32 at = 0; at < queue->len; at++) {
		graph_for_each_edge(edge, graph, g_array_index(queue, u32, at)) {
			u32 target = edge->target;

			if (edge->is_sampled || edge->strength == STRENGTH_NONE ||
			    is_certain[target])
				continue;
			is_certain[target] = true;
			g_array_append_val(queue, target);
		}
	}
	return is_certain;
}

/*
 * Scales each sampled object by the fraction of its references that were read. That keeps the
 * estimate unbiased for objects with several references. A stale pointer may have led the walk to
 * garbage, but that has no unread owner: it is garbage because all its references were found.
 */
static void scale_items(struct graph *graph, const struct tree *tree, const bool *is_garbage)
{
	g_autofree bool *is_certain = find_certain(graph, tree);
	g_autofree u32 *seen = g_new0(u32, graph->nodes->len + 1);

	for (u32 i = 0; i < graph->reached_count; i++) {
		graph->scales[i] = 1;
		graph_for_each_edge(edge, graph, i)
			seen[edge->target] += edge->strength != STRENGTH_NONE;
	}
	array_for_each(const u32, from, tree->order) {
		float stride = (float)(1ULL << graph_node(graph, *from)->stride_bits);

		graph_for_each_edge(edge, graph, *from) {
			u32 to = edge->target;
			struct node *child = graph_node(graph, to);

			if (*from >= graph->reached_count || tree->parents[to] != *from ||
			    is_certain[to] || edge->strength == STRENGTH_NONE)
				continue;
			child->has_unseen_owner = !is_garbage[to] && seen[to] < child->references;
			graph->scales[to] =
				MIN(graph->scales[*from] * (edge->is_sampled ? stride : 1),
				    (float)UINT32_MAX) *
				(child->has_unseen_owner
					 ? (float)seen[to] / (float)child->references
					 : 1);
		}
	}
}

/*
 * Caps how many blocks each sampled item represents. Otherwise one huge item could imply more such
 * blocks than the heap has.
 */
static void limit_items(struct graph *graph, struct table *sorts)
{
	for (u32 i = 0; i < graph->reached_count; i++) {
		const struct node *node = graph_node(graph, i);

		if (node->is_block && graph->scales[i] != 1)
			sort_of(sorts, node)->inferred_bytes +=
				(double)node->bytes * (graph->scales[i] - 1);
	}
	for (u32 i = 0; i < graph->reached_count && graph->sampled_blocks->len; i++) {
		const struct node *node = graph_node(graph, i);
		const struct block_sort *sort =
			node->is_block && graph->scales[i] > 1 ? sort_of(sorts, node) : NULL;

		if (sort && sort->inferred_bytes - sort->unreached_bytes >
				    sort->unreached_bytes / AGREEMENT_PARTS)
			graph->scales[i] =
				1 + (graph->scales[i] - 1) *
					    (float)(sort->unreached_bytes / sort->inferred_bytes);
	}
}

/*
 * The C++ objects of JAX and TensorFlow have stale pointers to other arrays, which may be items
 * that sampling skipped. A container's estimate covers those, and limit_items() caps only the
 * host's blocks. So the GPU buffers of an array that was reached by a guess are left out.
 */
static void leave_out_guessed_buffers(struct graph *graph, const struct tree *tree)
{
	g_autofree bool *is_trusted = g_new0(bool, graph->nodes->len + 1);

	array_for_each(const u32, from, tree->order) {
		is_trusted[*from] |= tree->parents[*from] == PARENT_ROOT;
		graph_for_each_edge(edge, graph, *from) {
			if (tree->parents[edge->target] != *from)
				continue;
			if (is_trusted[*from])
				is_trusted[edge->target] |= edge->strength < STRENGTH_GUESSED;
			else if (graph_label(graph, *from)->xla &&
				 graph_node(graph, edge->target)->kind == NODE_DEVICE)
				graph->scales[edge->target] = 0;
		}
	}
}

static bool *find_garbage(const struct graph *graph, const struct tree *tree)
{
	bool *is_garbage = g_new0(bool, graph->nodes->len + 1);

	array_for_each(const u32, node, tree->order) {
		u32 parent = tree->parents[*node];

		is_garbage[*node] =
			tree_is_node(parent) ? is_garbage[parent] : parent == PARENT_GARBAGE;
	}
	return is_garbage;
}

void census_scale_samples(struct graph *graph, const struct tree *tree)
{
	if (!graph->sampled_blocks)
		return;
	g_autofree bool *is_garbage = find_garbage(graph, tree);
	struct table sorts = TABLE_OF(struct block_sort);

	graph->scales = g_new0(float, graph->nodes->len + 1);
	scale_items(graph, tree, is_garbage);
	leave_out_guessed_buffers(graph, tree);
	array_for_each(const struct sampled_block, block, graph->sampled_blocks) {
		const struct node *node = graph_node(graph, block->node);

		if (!is_garbage[block->node])
			sort_of(&sorts, node)->unreached_bytes +=
				(double)node->bytes * block->scale;
	}
	limit_items(graph, &sorts);
	array_for_each(const struct sampled_block, block, graph->sampled_blocks) {
		const struct block_sort *sort = sort_of(&sorts, graph_node(graph, block->node));
		double left_bytes = sort->unreached_bytes - MAX(sort->inferred_bytes, 0);

		if (is_garbage[block->node])
			graph->scales[block->node] += block->scale;
		else if (left_bytes > sort->unreached_bytes / AGREEMENT_PARTS)
			graph->scales[block->node] +=
				block->scale * (float)(left_bytes / sort->unreached_bytes);
	}
	for (u32 i = graph->reached_count; i < graph->nodes->len; i++) {
		if (is_garbage[i] && !graph_node(graph, i)->is_block)
			graph->scales[i] = 1;
		/*
		 * An unreached node may be an item that sampling skipped. Its container's estimate
		 * then covers it, so its edges to reached nodes are dropped.
		 */
		graph_for_each_edge(edge, graph, i)
			if (edge->target < graph->reached_count)
				edge->strength = STRENGTH_NONE;
	}
	table_clear(&sorts);
}

/*
 * Returns the variance of a sampled container's estimated size. The spread among its items already
 * includes the error of samples nested in them. The last term allows one average item for rounding.
 */
static double variance_of_sample(const struct survey *survey, u32 container)
{
	double count = 0, sum = 0, squares = 0;

	graph_for_each_edge(edge, &survey->graph, container) {
		if (!edge->is_sampled || survey->tree.parents[edge->target] != container ||
		    graph_scale(&survey->graph, edge->target) == 1)
			continue;
		count++;
		sum += survey->tree.weights[edge->target];
		squares += survey->tree.weights[edge->target] * survey->tree.weights[edge->target];
	}
	return count ? MAX(squares - sum * sum / count, 0) + sum * sum / count / count : 0;
}

void census_estimate_errors(struct survey *survey)
{
	const struct graph *graph = &survey->graph;

	for (u32 i = 0; graph->scales && i < graph->nodes->len; i++) {
		u32 index = survey->tallies.of_node[i];
		double bytes = (double)graph_bytes(graph, i);

		if (index == NO_TALLY)
			continue;
		if (i >= graph->reached_count && graph->scales[i] != 1)
			tally_at(&survey->tallies, index)->variance += bytes * bytes;
		else if (graph_node(graph, i)->stride_bits && graph->scales[i] == 1)
			tally_at(&survey->tallies, index)->variance +=
				variance_of_sample(survey, i);
	}
}
