/*
 * Reads the edges of a block that C or C++ code allocated: by the layout of its class if that is
 * known, otherwise by treating each word as a possible pointer.
 */
#include "census/read_xla_arrays.h"
#include "runtime/arrow/buffer.h"
#include "runtime/tensorflow/buffer.h"

static void give_label(struct graph_walk *walk, struct node *node)
{
	node->label = label_of_class(&walk->labeller, node->start);
	if (!graph_label(walk->graph, walk->current)->is_shared_block)
		return;
	node->label = label_of_class(&walk->labeller, (u64)node->start + CXX_SHARED_OBJECT_OFFSET)
			      ?: node->label;
	node->lead_bytes = CXX_SHARED_OBJECT_OFFSET;
}

void read_native_node(struct graph_walk *walk)
{
	const struct remote *memory = &walk->subject->memory;
	struct node *node = graph_node(walk->graph, walk->current);

	give_label(walk, node);
	struct label label = *graph_label(walk->graph, walk->current);
	u64 address = node_address(node);
	/* A glibc chunk's data may extend into the first word of the next chunk's header. */
	u64 end = node->start + node->bytes + (node->has_header ? 8 : 0);

	if (label.is_arrow_buffer) {
		struct address_range data = arrow_buffer_data(memory, address);

		if (!is_mapped_for_gpu(walk, data.start))
			link_data(walk, data.start, data.end - data.start);
	} else if (label.element_bytes) {
		struct address_range data =
			tensorflow_buffer_data(memory, address, label.element_bytes);

		if (!is_mapped_for_gpu(walk, data.start))
			link_fixed_data(walk, data.start, data.end - data.start);
	} else if (label.torch) {
		read_torch_node(walk, node->is_block ? end - address : 0);
	} else {
		link_words(walk, (struct address_range){address, end});
	}
}
