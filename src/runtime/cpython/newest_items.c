/* Reads the newest items of a container, and sums up their types. */
#include "runtime/cpython/newest_items.h"

#define NEWEST_ITEMS 8
#define MAX_LABELS 3
/* An item that refers to this many objects is treated as having an unbounded size. */
#define MAX_WEIGHED_OBJECTS 512
#define MAX_WEIGHED_DEPTH 6
/* A generous estimate, per object, of the allocator's rounding and of a slot in a container. */
#define OVERHEAD_BYTES 64

struct sampling {
	struct python_heap *heap;
	bool keys_are_items;
	const char *labels[MAX_LABELS];
	u32 label_count, item_count, object_count, depth;
	u64 bytes;
	bool unbounded;
};

const char *python_type_label(const struct python_type *type)
{
	const char *dot = strrchr(type->name, '.');

	if (type->kind == OBJECT_LRU_CACHE)
		return "lru_cache";
	return dot ? dot + 1 : type->name;
}

static u64 own_bytes(const struct python_object *object)
{
	const struct python_type *type = object->type;
	/* An int's size may be negative or carry tag bits. An overestimate does no harm here. */
	u64 length = MIN(MIN(object->size, -object->size), 1ULL << 40);
	u64 unit_bytes = type->flags & CPYTHON_FLAG_STRING ? 4 : type->item_bytes;

	return OVERHEAD_BYTES + type->basic_bytes + length * unit_bytes;
}

static void weigh(void *context, const struct python_edge *edge)
{
	struct sampling *sampling = context;
	struct python_visitor inner = {weigh, sampling, .oldest = MAX_WEIGHED_OBJECTS};
	struct python_object object;

	if (sampling->unbounded || edge->kind == EDGE_CLASS ||
	    !python_heap_object(sampling->heap, edge->child, &object))
		return;
	enum object_kind kind = object.type->kind;

	sampling->bytes += own_bytes(&object);
	if (++sampling->object_count >= MAX_WEIGHED_OBJECTS ||
	    sampling->depth >= MAX_WEIGHED_DEPTH ||
	    (kind != OBJECT_VALUE && kind != OBJECT_INSTANCE && kind < OBJECT_LRU_LINK)) {
		sampling->unbounded = true;
		return;
	}
	sampling->depth++;
	python_visit_object(sampling->heap, &object, &inner);
	sampling->depth--;
}

static void add_label(struct sampling *sampling, u64 address)
{
	struct python_object item;

	if (python_heap_object_of(sampling->heap, address, OBJECT_LRU_LINK, &item))
		address = python_heap_field(sampling->heap, address, CPYTHON_LRU_LINK_RESULT);
	if (!python_heap_object(sampling->heap, address, &item))
		return;
	const char *label = python_type_label(item.type);

	sampling->item_count++;
	for (u32 i = 0; i < sampling->label_count; i++)
		if (!strcmp(sampling->labels[i], label))
			return;
	if (sampling->label_count < MAX_LABELS)
		sampling->labels[sampling->label_count++] = label;
}

static void take_item(void *context, const struct python_edge *edge)
{
	struct sampling *sampling = context;

	if (edge->kind != EDGE_KEY || sampling->keys_are_items)
		add_label(sampling, edge->child);
	if (edge->kind == EDGE_VALUE)
		weigh(sampling, &(struct python_edge){edge->label, EDGE_KEY, edge->label});
	if (edge->kind != EDGE_KEY || sampling->keys_are_items)
		weigh(sampling, edge);
}

struct python_sample python_sample_newest(struct python_heap *heap,
					  const struct python_object *container)
{
	struct sampling sampling = {heap, .keys_are_items = container->type->kind == OBJECT_SET};
	struct python_visitor visitor = {take_item, &sampling, .newest = NEWEST_ITEMS};
	struct python_sample out = {.item_bytes = -1};

	python_visit_items(heap, container, &visitor);
	for (u32 i = 0; i < sampling.label_count; i++) {
		g_strlcat(out.types, i ? ", " : "", sizeof(out.types));
		g_strlcat(out.types, sampling.labels[i], sizeof(out.types));
	}
	if (sampling.item_count && !sampling.unbounded)
		out.item_bytes = (s64)MIN(sampling.bytes / sampling.item_count, 1ULL << 48);
	return out;
}
