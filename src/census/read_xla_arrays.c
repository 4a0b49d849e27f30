/*
 * Links a Python array of JAX or TensorFlow straight to its buffers. The C++ objects between them
 * have many stale pointers to other arrays, so those objects get no edge to a GPU's memory.
 */
#include "census/read_xla_arrays.h"

#include "census/bfc_pools.h"
#include "runtime/cpython/gc_traversal.h"
#include "runtime/jax/array.h"
#include "runtime/tensorflow/tensor.h"

bool is_mapped_for_gpu(const struct graph_walk *walk, u64 address)
{
	const struct proc_mapping *mapping = proc_maps_find(&walk->subject->maps, address);

	return mapping && (!mapping->readable || proc_mapping_is_device(mapping));
}

bool is_inside_jax_array(const struct graph_walk *walk, u64 address)
{
	struct python_object object;
	struct heap_block block;

	return heap_map_find(&walk->graph->heap, address, &block) &&
	       address - block.range.start > PYTHON_MAX_LEAD_BYTES &&
	       python_object_in_block(walk->subject->python, block.range, &object) &&
	       g_str_equal(object.type->name, JAX_ARRAY_TYPE);
}

static struct known_class class_at(void *context, u64 address)
{
	struct graph_walk *walk = context;
	u32 index = census_subject_may_have_object(walk->subject, address)
			    ? label_of_class(&walk->labeller, address)
			    : 0;
	const struct label *label = graph_label_at(walk->graph, index);

	return (struct known_class){label->name, label->element_bytes};
}

/* Another library's array may have the same buffer, as through DLPack, and know its GPU. */
static void link_pooled(struct graph_walk *walk, struct address_range data)
{
	u32 index = graph_range(walk->graph, data.start, NODE_DEVICE);
	struct node *node = index == NO_NODE ? NULL : graph_node(walk->graph, index);

	if (!node || node->kind != NODE_DEVICE)
		return;
	if (!node->bytes)
		node->lead_bytes = ORDINAL_OF_NO_POOL;
	link_device(walk, data.start, data.end - data.start, node->lead_bytes);
}

void read_xla_array(struct graph_walk *walk, const struct python_object *object)
{
	struct cxx_reader reader = {&walk->subject->memory, class_at, walk};
	struct address_range range = {object->address, object->address + object->type->basic_bytes};
	g_autoptr(GArray) buffers = array_new(struct address_range);

	if (graph_label(walk->graph, walk->current)->xla == XLA_JAX_ARRAY)
		jax_list_buffers(&reader, range, buffers);
	else
		tensorflow_list_buffers(&reader, range, buffers);
	array_for_each(const struct address_range, data, buffers) {
		u32 edge_count = walk->graph->edges->len;

		if (data->end > USER_ADDRESS_END)
			continue;
		if (!is_mapped_for_gpu(walk, data->start))
			link_fixed_data(walk, data->start, data->end - data->start);
		if (walk->graph->edges->len == edge_count && walk->subject->caches)
			link_pooled(walk, *data);
	}
}
