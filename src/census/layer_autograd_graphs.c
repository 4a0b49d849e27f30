/* Finds the tensors that keep an autograd graph alive, and the layer and model that hold each. */
#include "census/layer_autograd_graphs.h"

#include "census/path_name.h"
#include "runtime/torch/modules.h"

/*
 * The number of edges from a Python tensor to its first autograd node, by way of its TensorImpl and
 * its AutogradMeta.
 */
#define GRAPH_DEPTH 3
/* A registered buffer is in the `_buffers` dict, which is in the layer's attribute dict. */
#define LAYER_DEPTH 3
#define MAX_CHAIN_NODES 64
#define MAX_TENSORS 512
/*
 * An autograd graph may be split among a model's layers, so a part counts from 1/LAYER_PARTS of the
 * smallest size that is reported.
 */
#define LAYER_PARTS 64

static bool is_module(const struct survey *survey, u32 node)
{
	return python_type_derives(graph_label(&survey->graph, node)->type, "Module");
}

static u32 climb(const struct tree *tree, u32 node, u32 steps)
{
	while (steps-- && tree_is_node(node))
		node = tree->parents[node];
	return node;
}

/* The layer that has the tensor as an attribute or as a buffer; or NO_NODE. */
static u32 layer_of(const struct survey *survey, u32 tensor)
{
	for (u32 steps = 1, node; steps <= LAYER_DEPTH; steps++) {
		if (!tree_is_node(node = climb(&survey->tree, tensor, steps)))
			break;
		if (is_module(survey, node))
			return node;
	}
	return NO_NODE;
}

/* Returns `mean` for `layer.mean` or `layer._buffers['mean']`, as a new string; or NULL. */
static char *attribute_of(struct survey *survey, u32 tensor)
{
	g_autoptr(GArray) chain = array_new(u32);

	for (u32 node = tensor; tree_is_node(node) && chain->len < MAX_CHAIN_NODES;
	     node = survey->tree.parents[node])
		g_array_prepend_val(chain, node);
	g_auto(PathName) name = path_name_of(survey, chain, NULL);
	g_autoptr(GRegex) end =
		g_regex_new("(?|\\._buffers\\['(\\w+)'\\]|\\.(\\w+))$", G_REGEX_RAW, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;

	return name.root && g_regex_match(end, name.text->str, 0, &match)
		       ? g_match_info_fetch(match, 1)
		       : NULL;
}

static void name_tensor(struct survey *survey, u32 tensor, u32 layer)
{
	u32 model = layer;

	while (tree_is_node(model) && survey->tallies.of_node[model] == NO_TALLY)
		model = survey->tree.parents[model];
	if (!tree_is_node(model) || !is_module(survey, model))
		return;
	struct tally outer = *tally_at(&survey->tallies, survey->tallies.of_node[model]);
	g_autofree char *attribute = attribute_of(survey, tensor);

	if (!attribute)
		return;
	g_autofree char *name =
		g_strconcat(outer.name, model == layer ? "." : ".*.", attribute, NULL);
	struct tally *tally = tallies_for_variable(&survey->tallies, name, tensor);

	tally->is_user = outer.is_user;
	tally->type = graph_label(&survey->graph, tensor)->name;
}

void census_name_module_graphs(struct survey *survey)
{
	const struct graph *graph = &survey->graph;

	for (u32 i = 0, count = 0; i < graph->nodes->len && count < MAX_TENSORS; i++) {
		if (graph_label(graph, i)->torch != TORCH_NODE ||
		    survey->tree.weights[i] < (double)survey->least_bytes / LAYER_PARTS)
			continue;
		u32 tensor = climb(&survey->tree, i, GRAPH_DEPTH), layer;

		if (tree_is_node(tensor) && graph_label(graph, tensor)->role == LABEL_TENSOR &&
		    survey->tallies.of_node[tensor] == NO_TALLY &&
		    (layer = layer_of(survey, tensor)) != NO_NODE) {
			name_tensor(survey, tensor, layer);
			count++;
		}
	}
}
