/*
 * Computes retained sizes for all cuts (removed references) in one traversal from the roots. Each
 * node has one bit per cut, which is set if the node is still reachable after that cut.
 */
#include "census/retained.h"

/* A node that loses its parent's reference in each cut whose bit is set in `cuts`. */
struct further_target {
	u64 key;
	u64 cuts;
};

struct cutting {
	const struct graph *graph;
	const struct cut *cuts;
	u32 count;
	u64 *survives;
	u8 *is_waiting, *is_cut;
	GArray *next;
	const struct tree *tree;
	struct table further_targets;
};

static void pass_on(struct cutting *cutting, u32 node)
{
	u64 bits = cutting->survives[node], single = 0;

	cutting->is_waiting[node] = false;
	for (u32 i = 0; cutting->is_cut[node] && i < cutting->count; i++) {
		if (cutting->cuts[i].from == node && cutting->cuts[i].to == NO_NODE)
			bits &= ~(1ULL << i);
		else if (cutting->cuts[i].from == node)
			single |= 1ULL << i;
	}
	graph_for_each_edge(edge, cutting->graph, node) {
		u32 target = edge->target;
		u64 passing = edge->strength == STRENGTH_NONE ? 0 : bits;

		if (cutting->is_cut[node] && cutting->tree->parents[target] == node) {
			const struct further_target *further =
				table_find(&cutting->further_targets, target + 1ULL);

			passing &= further ? ~further->cuts : UINT64_MAX;
		}
		for (u64 left = passing ? single : 0; left; left &= left - 1) {
			u32 i = __builtin_ctzll(left);

			if (cutting->cuts[i].to == target) {
				passing &= ~(1ULL << i);
				single &= ~(1ULL << i);
			}
		}
		if (!(passing & ~cutting->survives[target]))
			continue;
		cutting->survives[target] |= passing;
		if (!cutting->is_waiting[target])
			g_array_append_val(cutting->next, target);
		cutting->is_waiting[target] = true;
	}
}

static void mark_cut(struct cutting *cutting, u32 index)
{
	const struct cut *cut = &cutting->cuts[index];

	cutting->is_cut[cut->from] = true;
	if (!cut->more_targets)
		return;
	array_for_each(const u32, target, cut->more_targets) {
		struct further_target *further =
			table_put(&cutting->further_targets, *target + 1ULL, NULL);

		cutting->is_cut[cutting->tree->parents[*target]] = true;
		further->cuts |= 1ULL << index;
	}
}

void census_try_cuts(const struct graph *graph, const struct tree *tree, struct cut *cuts,
		     u32 count)
{
	u32 nodes = graph->nodes->len;
	g_autofree u64 *survives = g_new0(u64, nodes + 1);
	g_autofree u8 *is_waiting = g_malloc0(nodes + 1), *is_cut = g_malloc0(nodes + 1);
	struct cutting cutting = {graph,          cuts,       count,
				  survives,       is_waiting, is_cut,
				  array_new(u32), tree,       TABLE_OF(struct further_target)};

	for (u32 i = 0; i < count; i++)
		mark_cut(&cutting, i);
	for (u32 i = 0; i < nodes; i++) {
		is_waiting[i] = true;
		if (tree->parents[i] == PARENT_ROOT || tree->parents[i] == PARENT_UNKNOWN ||
		    graph_node(graph, i)->has_unseen_owner)
			survives[i] = UINT64_MAX;
	}
	array_for_each(const u32, node, tree->order) {
		graph_prefetch(graph, tree->order, node);
		pass_on(&cutting, *node);
	}
	while (cutting.next->len) {
		g_autoptr(GArray) round = cutting.next;

		cutting.next = array_new(u32);
		array_for_each(const u32, node, round)
			pass_on(&cutting, *node);
	}
	g_array_unref(cutting.next);
	table_clear(&cutting.further_targets);
	for (u32 i = 0; i < nodes; i++) {
		const struct node *node = graph_node(graph, i);

		for (u64 left = survives[i] ? ~survives[i] : 0; left; left &= left - 1) {
			struct cut *cut = &cuts[__builtin_ctzll(left)];

			*(node->kind == NODE_DEVICE ? &cut->device_bytes : &cut->host_bytes) +=
				graph_bytes(graph, i);
		}
	}
}
