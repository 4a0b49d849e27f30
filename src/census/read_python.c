/*
 * Reads the edges of Python objects, frames, arrays and tensors. read_node() is here too, and picks
 * the function that reads each kind of node.
 */
#include "census/brief_walk.h"
#include "census/read_xla_arrays.h"
#include "census/sampling.h"
#include "runtime/cpython/gc_traversal.h"
#include "runtime/cpython/thread_counts.h"
#include "runtime/numpy/array.h"

#define CONSTANT_REFERENCES 64
#define MAX_CONSTANT_BYTES 256
#define LONG_CONTAINER_ITEMS 16

static void refers(void *context, u64 address, enum reference_kind kind)
{
	struct graph_walk *walk = context;

	if (!graph_admits_item(walk->graph, walk->current) ||
	    (kind == REFERENCE_WORD && is_inside_jax_array(walk, address)))
		return;
	if (kind == REFERENCE_WORD)
		link_guess(walk, address, true);
	else
		graph_link(walk->graph, walk->current, walk_object(walk, address),
			   kind == REFERENCE_COUNTED ? STRENGTH_SURE : STRENGTH_INCIDENTAL);
}

static void owns(void *context, u64 address, u64 size_bytes)
{
	link_data(context, address, size_bytes);
}

static void has_item(void *context, u64 address, enum reference_kind kind)
{
	struct graph_walk *walk = context;
	GArray *edges = walk->graph->edges;
	u32 count = edges->len;

	refers(walk, address, kind);
	if (edges->len > count)
		g_array_index(edges, struct edge, count).is_sampled =
			graph_node(walk->graph, walk->current)->stride_bits != 0;
}

static void take_element(void *walk, const struct python_edge *edge)
{
	has_item(walk, edge->child, REFERENCE_COUNTED);
}

static void link_elements(struct graph_walk *walk, const struct python_object *object,
			  const struct numpy_array *array)
{
	u64 count = array->shape.bytes / sizeof(u64);

	python_visit_array(
		walk->subject->python, array->data, count,
		&(struct python_visitor){take_element, walk, .oldest = UINT32_MAX,
					 .stride = sampling_choose_stride(walk, object, count)});
}

/*
 * Whether an array's `base` object is of a type whose buffer we can read exactly. If so, the
 * buffer's size need not be guessed from the array.
 */
static bool knows_data_of(struct graph_walk *walk, u64 base)
{
	struct python_object object;

	if (!python_heap_object(walk->subject->python, base, &object))
		return false;
	u32 label = label_of_type(&walk->labeller, object.type);

	return graph_label_at(walk->graph, label)->role || object.type->buffer ||
	       object.type->flags & CPYTHON_FLAG_BYTES ||
	       g_str_equal(object.type->name, "memoryview");
}

static void read_array(struct graph_walk *walk, const struct python_object *object)
{
	struct numpy_array array;

	if (!numpy_read_array(&walk->subject->memory, walk->subject->python->layout,
			      object->address, &array))
		return;
	refers(walk, array.base, REFERENCE_COUNTED);
	refers(walk, array.descriptor, REFERENCE_INCIDENTAL);
	link_data(walk, array.dimensions, array.shape.dimension_count * 16ULL);
	if (array.owns_data || (array.is_contiguous && !knows_data_of(walk, array.base)))
		link_data(walk, array.data, array.shape.bytes);
	if (array.owns_data && array.has_objects)
		link_elements(walk, object, &array);
}

/*
 * Ignores guessed words. It is for arrays and tensors, whose fields are read by their known layout.
 */
static void refers_if_sure(void *context, u64 address, enum reference_kind kind)
{
	if (kind != REFERENCE_WORD)
		refers(context, address, kind);
}

static void read_cupy_object(struct graph_walk *walk, const struct python_object *object)
{
	struct cupy_allocation allocation;

	if (cupy_read_allocation(walk->subject->python, object, &allocation))
		link_device(walk, allocation.address, allocation.size_bytes, allocation.ordinal);
}

static void read_object_node(struct graph_walk *walk)
{
	struct python_heap *python = walk->subject->python;
	struct reference_visitor visitor = {refers, owns, walk, .has_item = has_item};
	struct node *node = graph_node(walk->graph, walk->current);
	struct python_object object;

	if (!python_heap_object(python, node_address(node), &object)) {
		node->kind = NODE_DATA;
		return;
	}
	node->label = label_of_type(&walk->labeller, object.type);
	if (brief_walk_skips_object(walk, &object)) {
		node->is_read = false;
		return;
	}
	node->references = python_references(python, &object);
	/* An lru_cache's linked list holds a reference that we do not follow, so subtract it. */
	node->references -= object.type->kind == OBJECT_LRU_LINK && node->references > 1;
	if (!node->is_block)
		node->bytes = python_object_bytes(python, &object);
	node->is_constant = object.type->kind == OBJECT_VALUE &&
			    node->references >= CONSTANT_REFERENCES &&
			    node->bytes <= MAX_CONSTANT_BYTES;
	enum label_role role = graph_label(walk->graph, walk->current)->role;
	u64 frame = python_frame_within(python, &object);

	s64 length = python_length(python, &object);

	if (length >= LONG_CONTAINER_ITEMS)
		g_hash_table_insert(walk->graph->lengths, GUINT_TO_POINTER(walk->current),
				    GSIZE_TO_POINTER(length));
	if (object.type->kind >= OBJECT_TUPLE && object.type->kind != OBJECT_LRU_CACHE)
		visitor.stride = sampling_choose_stride(
			walk, &object,
			object.type->kind == OBJECT_TUPLE ? object.size : (u64)MAX(length, 0));
	if (graph_label(walk->graph, walk->current)->cupy)
		read_cupy_object(walk, &object);
	if (graph_label(walk->graph, walk->current)->xla)
		read_xla_array(walk, &object);
	if (role == LABEL_ARRAY)
		read_array(walk, &object);
	if (role == LABEL_TENSOR || role == LABEL_PARAMETER)
		link_word(walk,
			  torch_tensor_of_object(&walk->subject->memory, python->layout,
						 object.address),
			  STRENGTH_SURE, true);
	if (role == LABEL_ARRAY || role == LABEL_TENSOR || role == LABEL_PARAMETER)
		visitor.refers = refers_if_sure;
	python_visit_references(python, &object, &visitor);
	if (frame && !table_find(&walk->running_frames, frame))
		python_visit_frame_references(python, frame, &visitor);
}

static void read_frame_node(struct graph_walk *walk)
{
	python_visit_frame_references(walk->subject->python,
				      graph_node(walk->graph, walk->current)->start,
				      &(struct reference_visitor){refers, owns, .context = walk});
}

void read_node(struct graph_walk *walk)
{
	struct python_heap *python = walk->subject->python;
	struct node *node = graph_node(walk->graph, walk->current);
	struct address_range range = {node->start, node->start + node->bytes};
	struct python_object object;
	u32 count = walk->graph->nodes->len;

	if (node->is_read || brief_walk_skips_block(walk, node) || !sampling_admits_node(walk))
		return;
	node->is_read = true;
	if (node->kind == NODE_NATIVE && node->is_block && python &&
	    python_object_in_block(python, range, &object)) {
		node->kind = NODE_OBJECT;
		node->lead_bytes = object.address - node->start;
	}
	if (node->kind == NODE_OBJECT) {
		read_object_node(walk);
	} else if (node->kind == NODE_NATIVE) {
		read_native_node(walk);
	} else if (node->kind == NODE_FRAME) {
		read_frame_node(walk);
	} else if (node->kind >= NODE_GLOBALS) {
		link_words(walk, range);
	}
	sampling_pass_on(walk, count);
	brief_walk_pass_on(walk, count);
}
