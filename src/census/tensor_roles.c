/*
 * Finds each tensor's role, such as parameter or KV cache, by starting at the attributes in which
 * PyTorch and model servers keep tensors of that role.
 */
#include "census/tensor_roles.h"

#include "runtime/cpython/lookup_by_name.h"
#include "runtime/torch/modules.h"

/*
 * The longest path followed, from an optimizer's state to a buffer: two dicts, a tensor, the tensor
 * that it wraps, and their C++ parts.
 */
#define MAX_STEPS 10

/* If several of these attributes refer to a tensor, the earliest entry gives its role. */
static const struct keeper {
	const char *class, *attribute;
	enum tensor_role role;
} keepers[] = {
	{"Module", "kv_cache", TENSORS_KV_CACHE},        /* vLLM's attention layers */
	{"CacheLayerMixin", "keys", TENSORS_KV_CACHE},   /* Hugging Face */
	{"CacheLayerMixin", "values", TENSORS_KV_CACHE}, /* the same */
	{"Cache", "key_cache", TENSORS_KV_CACHE},        /* the same, before 4.54 */
	{"Cache", "value_cache", TENSORS_KV_CACHE},      /* the same */
	{"Module", "_parameters", TENSORS_PARAMETERS},   {"Module", "_buffers", TENSORS_PARAMETERS},
	{"Optimizer", "state", TENSORS_OPTIMIZER},
};

struct role_search {
	struct survey *survey;
	u8 *roles;        /* by node: enum tensor_role */
	GArray *metas;    /* u32: the parameters' AutogradMeta nodes, which have their gradients */
	GArray *float32s; /* u32: the storages of the float32 parameters */
};

static bool leads_to_buffers(const struct graph *graph, u32 node)
{
	const struct label *label = graph_label(graph, node);

	if (label->type)
		return label->type->kind >= OBJECT_TUPLE || label->role == LABEL_TENSOR ||
		       label->role == LABEL_PARAMETER;
	return label->torch == TORCH_TENSOR || label->torch == TORCH_STORAGE ||
	       graph_node(graph, node)->kind == NODE_DEVICE;
}

static bool is_float32(const struct survey *survey, u32 node)
{
	struct array_shape shape;

	return torch_read_shape(&survey->subject->memory,
				node_address(graph_node(&survey->graph, node)), &shape) &&
	       g_str_equal(shape.element, "float32");
}

static void spread(struct role_search *search, u32 node, enum tensor_role role, u32 steps)
{
	const struct graph *graph = &search->survey->graph;

	if (node == NO_NODE || search->roles[node] || steps > MAX_STEPS ||
	    !leads_to_buffers(graph, node))
		return;
	search->roles[node] = role;
	bool is_parameter =
		role == TENSORS_PARAMETERS && graph_label(graph, node)->torch == TORCH_TENSOR;

	graph_for_each_edge(edge, graph, node) {
		u32 target = edge->target;
		enum torch_part part = graph_label(graph, target)->torch;

		if (edge->strength >= STRENGTH_GUESSED)
			continue;
		if (is_parameter && part == TORCH_META)
			g_array_append_val(search->metas, target);
		if (is_parameter && part == TORCH_STORAGE && !search->roles[target] &&
		    is_float32(search->survey, node))
			g_array_append_val(search->float32s, target);
		spread(search, target, role, steps + 1);
	}
}

static void spread_from_keepers(struct role_search *search, const struct keeper *keeper)
{
	const struct graph *graph = &search->survey->graph;
	g_autofree bool *keeps = g_new0(bool, graph->labels->len);
	bool has_any = false;

	for (u32 i = 0; i < graph->labels->len; i++) {
		keeps[i] = python_type_derives(graph_label_at(graph, i)->type, keeper->class);
		has_any |= keeps[i];
	}
	for (u32 i = 0; has_any && i < graph->nodes->len; i++) {
		u64 kept = keeps[graph_node(graph, i)->label]
				   ? python_find_global(search->survey->subject->python,
							node_address(graph_node(graph, i)),
							keeper->attribute, MAX_MODULE_ATTRIBUTES)
				   : 0;

		if (kept)
			spread(search, graph_find_object(graph, kept), keeper->role, 0);
	}
}

static void spread_to_tensors_of(struct role_search *search, u32 node, enum tensor_role role)
{
	const struct graph *graph = &search->survey->graph;

	graph_for_each_edge(edge, graph, node)
		if (edge->strength < STRENGTH_GUESSED &&
		    graph_label(graph, edge->target)->torch == TORCH_TENSOR)
			spread(search, edge->target, role, 0);
}

static void find_all(struct role_search *search)
{
	const struct graph *graph = &search->survey->graph;

	for (u32 i = 0; i < graph->nodes->len; i++)
		if (graph_label(graph, i)->role == LABEL_PARAMETER)
			spread(search, i, TENSORS_PARAMETERS, 0);
	for (size_t i = 0; i < G_N_ELEMENTS(keepers); i++)
		spread_from_keepers(search, &keepers[i]);
	array_for_each(const u32, meta, search->metas)
		spread_to_tensors_of(search, *meta, TENSORS_GRADIENTS);
	for (u32 i = 0; i < graph->nodes->len; i++)
		if (graph_label(graph, i)->torch == TORCH_NODE)
			spread_to_tensors_of(search, i, TENSORS_ACTIVATIONS);
}

static struct census_roles *roles_on(struct snapshot *out, pid_t pid, const struct node *buffer)
{
	struct census_roles fresh = {.pid = pid, .device = buffer->lead_bytes};

	array_for_each(struct census_roles, roles, out->census_roles)
		if (roles->pid == pid && roles->device == fresh.device && !roles->on_host)
			return roles;
	g_array_append_val(out->census_roles, fresh);
	return &g_array_index(out->census_roles, struct census_roles, out->census_roles->len - 1);
}

static s64 data_bytes(const struct graph *graph, u32 storage)
{
	s64 bytes = 0;

	graph_for_each_edge(edge, graph, storage)
		if (graph_node(graph, edge->target)->kind == NODE_DATA)
			bytes += graph_bytes(graph, edge->target);
	return bytes;
}

static void sum_host(const struct role_search *search, struct snapshot *out)
{
	const struct graph *graph = &search->survey->graph;
	struct census_roles host = {search->survey->subject->pid, UNKNOWN, .on_host = true};

	for (u32 i = 0; i < graph->nodes->len; i++)
		if (graph_label(graph, i)->torch == TORCH_STORAGE)
			host.role_bytes[search->roles[i]] += data_bytes(graph, i);
	array_for_each(const u32, storage, search->float32s)
		host.float32_bytes += data_bytes(graph, *storage);
	g_array_append_val(out->census_roles, host);
}

static bool has_tensors(const struct graph *graph)
{
	array_for_each(const struct label, label, graph->labels)
		if (label->torch == TORCH_STORAGE)
			return true;
	return false;
}

void census_find_roles(struct survey *survey, struct snapshot *out)
{
	const struct graph *graph = &survey->graph;
	pid_t pid = survey->subject->pid;

	if (!survey->subject->python || !has_tensors(graph))
		return;
	g_autofree u8 *roles = g_new0(u8, graph->nodes->len + 1);
	g_autofree s64 *by_tally =
		g_new0(s64, (survey->tallies.all->len + 1ULL) * TENSOR_ROLE_COUNT);
	g_autoptr(GArray) metas = array_new(u32), float32s = array_new(u32);
	struct role_search search = {survey, roles, metas, float32s};

	find_all(&search);
	sum_host(&search, out);
	for (u32 i = 0; i < graph->nodes->len; i++) {
		const struct node *node = graph_node(graph, i);
		u32 index = survey->tallies.of_node[i], parent = survey->tree.parents[i];

		/* The roles of JAX's and TensorFlow's arrays are not known. */
		if (node->kind != NODE_DEVICE ||
		    (tree_is_node(parent) && graph_label(graph, parent)->xla))
			continue;
		roles_on(out, pid, node)->role_bytes[roles[i]] += graph_bytes(graph, i);
		if (index == NO_TALLY)
			continue;
		struct tally *tally = tally_at(&survey->tallies, index);
		s64 *bytes = &by_tally[(size_t)index * TENSOR_ROLE_COUNT];

		bytes[roles[i]] += graph_bytes(graph, i);
		tally->gradient_bytes = bytes[TENSORS_GRADIENTS];
		if (bytes[roles[i]] > bytes[tally->role])
			tally->role = roles[i];
	}
	array_for_each(const u32, storage, float32s)
		graph_for_each_edge(edge, graph, *storage)
			if (graph_node(graph, edge->target)->kind == NODE_DEVICE)
				roles_on(out, pid, graph_node(graph, edge->target))
					->float32_bytes += graph_bytes(graph, edge->target);
}
