/*
 * To sleep, vLLM unmaps whole segments of PyTorch's cache without PyTorch's knowledge. It has a
 * record of each such segment, with an attribute `is_asleep`. Older releases lack that attribute.
 */
#include "census/vllm_sleep.h"

#include "runtime/cpython/lookup_by_name.h"

#define MAX_ATTRIBUTES 256
#define MAX_NAME_BYTES 32
#define MAX_SEGMENTS (1 << 16)

/* The first items of the tuple that is a record's `handle`. */
enum {
	HANDLE_ORDINAL,
	HANDLE_SIZE,
	HANDLE_ADDRESS,
	HANDLE_ITEMS
};

struct segment_handle {
	struct python_heap *python;
	s64 items[HANDLE_ITEMS];
};

struct sleep_search {
	struct python_heap *python;
	u32 ordinal;
	GArray *ranges; /* struct address_range */
};

/* Returns the attribute's value, whether it is in a slot or in a dict; or 0. */
static u64 attribute_of(struct python_heap *python, u64 address, const char *name)
{
	struct python_object object;
	char slot[MAX_NAME_BYTES];

	if (!python_heap_object(python, address, &object))
		return 0;
	array_for_each(const struct python_member, member, object.type->members)
		if (python_heap_text(python, member->name_address, slot, sizeof(slot)) &&
		    g_str_equal(slot, name))
			return python_heap_word(python, address + member->offset);
	return python_find_global(python, address, name, MAX_ATTRIBUTES);
}

/* Returns UNKNOWN for anything but an int or a bool. */
static s64 integer_at(struct python_heap *python, u64 address)
{
	struct python_object object;
	s64 value;

	return python_heap_object(python, address, &object) &&
			       python_read_integer(python, &object, &value)
		       ? value
		       : UNKNOWN;
}

static void take_item(void *context, const struct python_edge *edge)
{
	struct segment_handle *handle = context;

	if (edge->label < HANDLE_ITEMS)
		handle->items[edge->label] = integer_at(handle->python, edge->child);
}

static void take_record(void *context, const struct python_edge *edge)
{
	struct sleep_search *search = context;
	struct python_heap *python = search->python;
	struct segment_handle handle = {python, {0}};
	struct python_object tuple;

	if (integer_at(python, attribute_of(python, edge->child, "is_asleep")) != 1 ||
	    !python_heap_object_of(python, attribute_of(python, edge->child, "handle"),
				   OBJECT_TUPLE, &tuple))
		return;
	python_visit_items(python, &tuple,
			   &(struct python_visitor){take_item, &handle, .oldest = HANDLE_ITEMS});
	s64 address = handle.items[HANDLE_ADDRESS], size_bytes = handle.items[HANDLE_SIZE];

	/* The record's key is its address too. */
	if (handle.items[HANDLE_ORDINAL] == search->ordinal && address > 0 && size_bytes > 0 &&
	    size_bytes <= MAX_CACHE_BYTES && address == integer_at(python, edge->label))
		g_array_append_val(search->ranges,
				   ((struct address_range){address, address + size_bytes}));
}

/* Ranges that overlap are equal, so that a search finds the range that holds an address. */
static int by_place(const void *left, const void *right)
{
	const struct address_range *a = left, *b = right;

	return (a->start >= b->end) - (a->end <= b->start);
}

static bool is_within(GArray *ranges, u64 address)
{
	return g_array_binary_search(ranges, &(struct address_range){address, address + 1},
				     by_place, NULL);
}

static void leave_out(struct census_cache *cache, struct graph *graph, GArray *ranges)
{
	s64 reserved_bytes = 0, allocated_bytes = 0;

	g_array_sort(ranges, by_place);
	array_for_each(const struct address_range, range, ranges)
		reserved_bytes += (s64)(range->end - range->start);
	table_for_each(const struct census_block, block, &cache->block_sizes)
		allocated_bytes += is_within(ranges, block->address) ? (s64)block->size_bytes : 0;
	/* The records must agree with PyTorch's counters, which they may not while vLLM changes
	 * them. */
	if (allocated_bytes > MIN(reserved_bytes, cache->counters.allocated_bytes) ||
	    reserved_bytes - allocated_bytes >
		    cache->counters.reserved_bytes - cache->counters.allocated_bytes)
		return;
	cache->unmapped.reserved_bytes = reserved_bytes;
	cache->unmapped.allocated_bytes = allocated_bytes;
	cache->counters.reserved_bytes -= reserved_bytes;
	cache->counters.allocated_bytes -= allocated_bytes;
	array_for_each(struct node, node, graph->nodes)
		if (node->kind == NODE_DEVICE && is_within(ranges, node->start))
			node->bytes = 0;
}

void census_leave_out_unmapped(struct census_subject *subject, struct graph *graph)
{
	struct python_heap *python = subject->python;

	if (!python || !subject->caches)
		return;
	u64 module = python_find_module(python, "vllm.device_allocator.cumem");
	u64 allocator =
		attribute_of(python, attribute_of(python, module, "CuMemAllocator"), "instance");
	u64 records = attribute_of(python, allocator, "pointer_to_data");

	array_for_each(struct census_cache, cache, subject->caches) {
		g_autoptr(GArray) ranges = array_new(struct address_range);
		struct sleep_search search = {python, cache->ordinal, ranges};

		python_visit_dict(
			python, records, EDGE_VALUE,
			&(struct python_visitor){take_record, &search, .oldest = MAX_SEGMENTS});
		if (cache->framework == FRAMEWORK_PYTORCH && ranges->len)
			leave_out(cache, graph, ranges);
	}
}
