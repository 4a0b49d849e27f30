/* The edges of what C and C++ code has allocated: exactly for tensors, else by looking at words. */
#include "census/walk_private.h"
#include "runtime/arrow/buffer.h"
#include "runtime/cxx/objects.h"

/* How much to read of a part of a tensor whose block we do not know. */
#define META_BYTES 128
#define GRAPH_NODE_BYTES 512
#define MAX_GRAPH_NODE_BYTES 4096
#define MAX_VECTOR_BYTES (256 * KIB)

static void read_tensor(struct graph_walk *walk, u64 address)
{
	struct torch_links links = torch_read_links(&walk->subject->memory, address);

	link_word(walk, links.storage, STRENGTH_SURE, true);
	link_word(walk, links.meta, STRENGTH_SURE, true);
	for (size_t i = 0; i < G_N_ELEMENTS(links.others); i++)
		link_word(walk, links.others[i], STRENGTH_GUESSED, true);
}

static void read_storage(struct graph_walk *walk, u64 address)
{
	struct torch_storage storage;

	if (!torch_read_storage(&walk->subject->memory, address, &storage))
		return;
	if (storage.ordinal >= 0) {
		link_device(walk, storage.data, storage.size_bytes, storage.ordinal);
		return;
	}
	link_data(walk, storage.data, storage.size_bytes);
	if (storage.context != storage.data)
		link_word(walk, storage.context, STRENGTH_GUESSED, false);
}

/* Its edges, and often its saved tensors, are in vectors. Those are read as a part of it. */
static void read_graph_node(struct graph_walk *walk, u64 address, u64 size_bytes)
{
	g_auto(CxxObject) object = cxx_object_read(&walk->subject->memory, address,
						   MIN(size_bytes, MAX_GRAPH_NODE_BYTES));

	for (u32 at = 0; at < object.count; at++) {
		u64 bytes = cxx_vector_bytes_at(&object, at), start = object.words[at];
		struct heap_block block;
		bool is_vector = bytes && object.words[at + 2] - start <= MAX_VECTOR_BYTES;

		if (is_vector && heap_map_find(walk->heap, start, &block))
			is_vector = block.range.start == start && object.words[at + 2] <= block.range.end + 8;
		if (!is_vector) {
			link_word(walk, start, STRENGTH_GUESSED, true);
			continue;
		}
		link_data(walk, start, bytes);
		link_words(walk, (struct address_range){start, start + bytes}, true);
		at += 2;
	}
}

static void give_label(struct graph_walk *walk, struct node *node)
{
	node->label = label_of_class(&walk->labeller, node->start);
	if (!graph_label(walk->graph, walk->current)->is_shared_block)
		return;
	node->label = label_of_class(&walk->labeller, (u64)node->start + CXX_SHARED_OBJECT_OFFSET) ?: node->label;
	node->lead_bytes = CXX_SHARED_OBJECT_OFFSET;
}

void read_native_node(struct graph_walk *walk)
{
	const struct remote *memory = &walk->subject->memory;
	struct node *node = graph_node(walk->graph, walk->current);

	give_label(walk, node);
	struct label label = *graph_label(walk->graph, walk->current);
	u64 address = node_address(node);
	/* A chunk of glibc's may use the first word of the next one's header. */
	u64 end = node->start + node->bytes + (node->has_header ? 8 : 0);

	if (!node->is_block)
		end = address + (label.torch == TORCH_META ? META_BYTES : GRAPH_NODE_BYTES);
	if (label.torch == TORCH_TENSOR || label.torch == TORCH_STORAGE)
		node->references = torch_reference_count(memory, address);
	if (label.is_arrow_buffer) {
		struct address_range data = arrow_buffer_data(memory, address);

		link_data(walk, data.start, data.end - data.start);
	} else if (label.torch == TORCH_TENSOR) {
		read_tensor(walk, address);
	} else if (label.torch == TORCH_STORAGE) {
		read_storage(walk, address);
	} else if (label.torch == TORCH_NODE) {
		read_graph_node(walk, address, end - address);
	} else {
		link_words(walk, (struct address_range){address, end}, label.torch);
	}
}
