/*
 * Reads the edges of PyTorch's C++ objects: the parts of tensors and of autograd graphs. These
 * objects have uninitialised members that are full of stale pointers to other tensors, so a pointer
 * is followed only if its position or its target's class supports it.
 */
#include "census/walk_private.h"
#include "runtime/cxx/objects.h"

/* Bytes to read of an object whose block size is unknown, and the most to read of any object. */
#define USUAL_BYTES 1024
#define MAX_OBJECT_BYTES 4096
#define STORAGE_BYTES 128
#define MAX_VECTOR_BYTES (256 * KIB)

static enum torch_part part_at(struct graph_walk *walk, u64 address)
{
	u32 label = census_subject_may_have_object(walk->subject, address)
			    ? label_of_class(&walk->labeller, address)
			    : 0;

	return graph_label_at(walk->graph, label)->torch;
}

static bool link_part(struct graph_walk *walk, u64 address, enum torch_part part,
		      enum edge_strength strength)
{
	return part_at(walk, address) == part && link_word(walk, address, strength, true);
}

/*
 * Adds the edge from a view to its base: the tensor in the view's AutogradMeta that has the same
 * storage.
 */
static void link_base(struct graph_walk *walk, struct torch_links links)
{
	const struct remote *memory = &walk->subject->memory;
	u32 label = label_of_class(&walk->labeller, links.meta);

	if (!strstr(graph_label_at(walk->graph, label)->name ?: "", "View"))
		return;
	g_auto(CxxObject) meta = cxx_object_read(memory, links.meta, USUAL_BYTES / 2);

	for (u32 at = 0; at < meta.count; at++)
		if (part_at(walk, meta.words[at]) == TORCH_TENSOR &&
		    torch_read_links(memory, meta.words[at]).storage == links.storage &&
		    meta.words[at] != node_address(graph_node(walk->graph, walk->current)) &&
		    link_word(walk, meta.words[at], STRENGTH_LIKELY, true))
			return;
}

static void read_tensor(struct graph_walk *walk, u64 address)
{
	struct torch_links links = torch_read_links(&walk->subject->memory, address);

	link_part(walk, links.storage, TORCH_STORAGE, STRENGTH_SURE);
	if (link_part(walk, links.meta, TORCH_META, STRENGTH_SURE))
		link_base(walk, links);
	for (size_t i = 0; i < G_N_ELEMENTS(links.others); i++)
		link_word(walk, links.others[i], STRENGTH_LIKELY, true);
}

/*
 * Once untyped_storage() has been called, a storage keeps that Python object for as long as it has
 * another user. The object points back to it, as a tensor's does. Older releases mark a pointer
 * that keeps the object in its lowest bit.
 */
static void link_storage_object(struct graph_walk *walk, u64 address,
				const struct torch_storage *known)
{
	struct python_heap *python = walk->subject->python;
	bool has_other_user = graph_node(walk->graph, walk->current)->references > 1;
	g_auto(CxxObject) storage = cxx_object_read(&walk->subject->memory, address, STORAGE_BYTES);
	struct python_object object;

	for (u32 at = 0; python && at < storage.count; at++) {
		u64 word = storage.words[at] & ~1ULL;

		/* The storage also points to its data, which must not be read. */
		if (word != known->data && word != known->context &&
		    (has_other_user || word != storage.words[at]) &&
		    census_subject_may_have_object(walk->subject, word) &&
		    python_heap_object(python, word, &object) &&
		    torch_tensor_of_object(&walk->subject->memory, python->layout, word) ==
			    address &&
		    link_word(walk, word, STRENGTH_LIKELY, true))
			return;
	}
}

static void read_storage(struct graph_walk *walk, u64 address)
{
	struct torch_storage storage;

	if (!torch_read_storage(&walk->subject->memory, address, &storage))
		return;
	link_storage_object(walk, address, &storage);
	if (storage.ordinal >= 0) {
		link_device(walk, storage.data, storage.size_bytes, storage.ordinal);
		return;
	}
	link_data(walk, storage.data, storage.size_bytes);
	if (storage.context != storage.data)
		link_word(walk, storage.context, STRENGTH_GUESSED, false);
}

static void read_meta(struct graph_walk *walk, u64 address)
{
	struct torch_history history = torch_read_history(&walk->subject->memory, address);

	link_part(walk, history.gradient, TORCH_TENSOR, STRENGTH_SURE);
	link_part(walk, history.node, TORCH_NODE, STRENGTH_LIKELY);
}

/*
 * Adds an edge if word `at` points to a tensor saved for the backward pass. The two words after it
 * must be zero: they are a shared_ptr that only forward-mode gradients set.
 */
static bool link_saved(struct graph_walk *walk, const struct cxx_object *object, u32 at)
{
	return at + 2 < object->count && !object->words[at + 1] && !object->words[at + 2] &&
	       link_part(walk, object->words[at], TORCH_TENSOR, STRENGTH_LIKELY);
}

static void read_vector(struct graph_walk *walk, u64 start, u64 bytes, bool has_edges)
{
	g_auto(CxxObject) items = cxx_object_read(&walk->subject->memory, start, bytes);
	bool is_understood = has_edges;

	for (u32 at = 0; at < items.count; at++) {
		if (has_edges && part_at(walk, items.words[at]) >= TORCH_NODE)
			link_word(walk, items.words[at], STRENGTH_LIKELY, true);
		else if (has_edges)
			link_word(walk, items.words[at], STRENGTH_GUESSED, false);
		else
			is_understood |= link_saved(walk, &items, at);
	}
	if (is_understood)
		link_data(walk, start, bytes);
	else
		link_word(walk, start, STRENGTH_GUESSED, false);
}

/*
 * An autograd node's first std::vector holds its edges to the next nodes. Its other vectors and its
 * own fields may hold saved tensors.
 */
static void read_graph_node(struct graph_walk *walk, const struct cxx_object *object)
{
	bool is_python = strstr(graph_label(walk->graph, walk->current)->name, "PyNode");
	bool has_edges = true;

	for (u32 at = 0; at < object->count; at++) {
		u64 bytes = cxx_vector_bytes_at(object, at), word = object->words[at];

		if (bytes && object->words[at + 2] - word <= MAX_VECTOR_BYTES) {
			read_vector(walk, word, bytes, has_edges);
			has_edges = false;
			at += 2;
		} else if (!link_saved(walk, object, at) && !part_at(walk, word)) {
			link_word(walk, word, is_python ? STRENGTH_LIKELY : STRENGTH_GUESSED,
				  is_python);
		}
	}
}

/*
 * An AccumulateGrad node holds the parameter whose gradient it accumulates. The parameter points
 * back to it.
 */
static void read_leaf_node(struct graph_walk *walk, const struct cxx_object *object)
{
	const struct remote *memory = &walk->subject->memory;

	for (u32 at = 0; at < object->count; at++)
		if (part_at(walk, object->words[at]) == TORCH_TENSOR &&
		    torch_history_has_leaf(
			    torch_read_history(memory,
					       torch_read_links(memory, object->words[at]).meta),
			    object->address) &&
		    link_word(walk, object->words[at], STRENGTH_LIKELY, true))
			return;
}

void read_torch_node(struct graph_walk *walk, u64 size_bytes)
{
	const struct remote *memory = &walk->subject->memory;
	struct node *node = graph_node(walk->graph, walk->current);
	enum torch_part part = graph_label(walk->graph, walk->current)->torch;
	u64 address = node_address(node);

	if (part == TORCH_TENSOR || part == TORCH_STORAGE) {
		node->references = torch_reference_count(memory, address);
		(part == TORCH_TENSOR ? read_tensor : read_storage)(walk, address);
	} else if (part == TORCH_META) {
		read_meta(walk, address);
	} else {
		g_auto(CxxObject) object = cxx_object_read(
			memory, address, MIN(size_bytes ?: USUAL_BYTES, MAX_OBJECT_BYTES));

		(part == TORCH_NODE ? read_graph_node : read_leaf_node)(walk, &object);
	}
}
