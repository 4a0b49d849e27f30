/* The lengths and the items of CPython's containers. */
#include "runtime/cpython/heap.h"

#define MAX_LENGTH (1ULL << 36)
#define BATCH_ITEMS 128
#define MAX_LIST_MOVES 4

/* Which of a container's positions to visit: those before `head_end`, and from `tail_start` on. */
struct item_span {
	u64 head_end, tail_start, end;
	struct python_stride stride;
};

static struct item_span span_of(const struct python_visitor *visitor, u64 count, u64 slots_per_item)
{
	if (count > MAX_LENGTH)
		return (struct item_span){0};
	u64 head_end = MIN(count, visitor->oldest * slots_per_item);

	return (struct item_span){head_end,
				  count - MIN(count - head_end, visitor->newest * slots_per_item),
				  count, visitor->stride};
}

/* Reads a span of an array in batches, and stops at the first batch that cannot be read. */
struct batches {
	const struct python_heap *heap;
	u64 array, item_words;
	struct item_span span;
	u64 first, count;
	u64 words[BATCH_ITEMS * 3];
};

static void batches_start(struct batches *batches, const struct python_heap *heap, u64 array,
			  u64 item_words, struct item_span span)
{
	batches->heap = heap;
	batches->array = array;
	batches->item_words = item_words;
	batches->span = span;
	batches->first = batches->count = 0;
}

static bool batches_next(struct batches *batches)
{
	const struct item_span *span = &batches->span;
	u64 first = batches->first + batches->count, item_bytes = batches->item_words * 8;

	if (span->stride.bits) {
		first = python_sampled_place((batches->first >> span->stride.bits) + batches->count,
					     span->stride);
		batches->count = first < span->end;
	} else {
		first = first == span->head_end ? span->tail_start : first;
		batches->count = MIN((first < span->head_end ? span->head_end : span->end) - first,
				     BATCH_ITEMS);
	}
	batches->first = first;
	return batches->count &&
	       remote_read(&batches->heap->memory, batches->array + first * item_bytes,
			   batches->words, batches->count * item_bytes);
}

void python_visit_array(const struct python_heap *heap, u64 array, u64 count,
			const struct python_visitor *visitor)
{
	struct batches at;

	for (batches_start(&at, heap, array, 1, span_of(visitor, count, 1)); batches_next(&at);)
		for (u64 i = 0; i < at.count; i++)
			python_emit(visitor, at.words[i], EDGE_INDEX, at.first + i);
}

/* Visits a list's items. If the list is reallocated meanwhile, this continues in the new array. */
static void visit_list(const struct python_heap *heap, const struct python_object *list,
		       const struct python_visitor *visitor)
{
	u64 place = list->address + cpython_offset(heap->layout, CPYTHON_LIST_ITEMS), moved_to;
	struct batches at;

	batches_start(&at, heap, python_heap_word(heap, place), 1, span_of(visitor, list->size, 1));
	for (int moves = 0; moves <= MAX_LIST_MOVES; moves++) {
		while (batches_next(&at))
			for (u64 i = 0; i < at.count; i++)
				python_emit(visitor, at.words[i], EDGE_INDEX, at.first + i);
		if (!at.count || !remote_read(&heap->direct, place, &moved_to, sizeof(moved_to)) ||
		    moved_to == at.array)
			return;
		at.array = moved_to;
		at.count = 0;
	}
}

static void visit_set(const struct python_heap *heap, u64 set, const struct python_visitor *visitor)
{
	u64 table = python_heap_field(heap, set, CPYTHON_SET_TABLE);
	u64 slot_count = python_heap_field(heap, set, CPYTHON_SET_MASK) + 1;
	struct batches at;

	/* A slot is a key and its hash, which is -1 once the key has been removed. */
	for (batches_start(&at, heap, table, 2, span_of(visitor, slot_count, 4));
	     batches_next(&at);)
		for (u64 i = 0; i < at.count; i++)
			if (at.words[2 * i + 1] != UINT64_MAX)
				python_emit(visitor, at.words[2 * i], EDGE_KEY, at.words[2 * i]);
}

/*
 * Visits `count` items, starting at one end of a deque. Each block of a deque has a link to the
 * left, then the items, then a link to the right.
 */
static void visit_deque_end(const struct python_heap *heap, const struct python_object *deque,
			    bool from_left, u64 count, const struct python_visitor *visitor)
{
	u64 block[CPYTHON_DEQUE_BLOCK_ITEMS + 2];
	u64 next =
		python_heap_field(heap, deque->address,
				  from_left ? CPYTHON_DEQUE_LEFT_BLOCK : CPYTHON_DEQUE_RIGHT_BLOCK);
	u64 slot =
		python_heap_field(heap, deque->address,
				  from_left ? CPYTHON_DEQUE_LEFT_INDEX : CPYTHON_DEQUE_RIGHT_INDEX);

	for (u64 done = 0;
	     done < count && remote_read(&heap->memory, next, block, sizeof(block));) {
		for (; done < count && slot < CPYTHON_DEQUE_BLOCK_ITEMS; done++) {
			if (done ==
			    python_sampled_place(done >> visitor->stride.bits, visitor->stride))
				python_emit(visitor, block[1 + slot], EDGE_INDEX,
					    from_left ? done : deque->size - 1 - done);
			slot = from_left ? slot + 1 : slot - 1;
		}
		next = block[from_left ? CPYTHON_DEQUE_BLOCK_ITEMS + 1 : 0];
		slot = from_left ? 0 : CPYTHON_DEQUE_BLOCK_ITEMS - 1;
	}
}

/* A dict's entries, in order of insertion. Each ends with its key and its value. */
struct dict_entries {
	u64 address, count, words;
};

static struct dict_entries find_entries(const struct python_heap *heap, u64 keys)
{
	u64 header[CPYTHON_OLD_KEYS_INDICES / 8];
	const u8 *bytes = (const u8 *)header;

	if (!remote_read(&heap->memory, keys, header, sizeof(header)))
		return (struct dict_entries){0};
	if (heap->layout->stack.minor >= 11)
		return (struct dict_entries){
			keys + CPYTHON_KEYS_INDICES +
				(1ULL << bytes[CPYTHON_KEYS_LOG2_INDEX_BYTES] % 64),
			header[CPYTHON_KEYS_COUNT / 8], bytes[CPYTHON_KEYS_KIND] ? 2 : 3};
	u64 size = header[CPYTHON_OLD_KEYS_SIZE / 8];
	u64 index_bytes = size <= UINT8_MAX    ? 1
			  : size <= UINT16_MAX ? 2
			  : size <= UINT32_MAX ? 4
					       : 8;

	return (struct dict_entries){keys + CPYTHON_OLD_KEYS_INDICES + size * index_bytes,
				     header[CPYTHON_OLD_KEYS_COUNT / 8], 3};
}

u64 python_entries_end(const struct python_heap *heap, u64 keys)
{
	struct dict_entries entries = find_entries(heap, keys);

	return entries.address + entries.count * entries.words * 8;
}

void python_visit_entries(struct python_heap *heap, u64 keys, u64 values, enum edge_kind kind,
			  const struct python_visitor *visitor)
{
	struct dict_entries entries = find_entries(heap, keys);
	struct item_span span = span_of(visitor, entries.count, 1);
	/*
	 * Three-word entries allow keys that are not strings. Until 3.10, all entries have 3 words.
	 */
	bool has_any_keys = kind == EDGE_VALUE && entries.words == 3;
	struct batches at;

	if (values)
		values += heap->layout->values_items;
	for (batches_start(&at, heap, entries.address, entries.words, span); batches_next(&at);) {
		for (u64 i = 0; i < at.count; i++) {
			const u64 *pair = &at.words[(i + 1) * entries.words - 2];
			u64 value = values ? python_heap_word(heap, values + (at.first + i) * 8)
					   : pair[1];

			python_emit(visitor, value, kind, pair[0]);
			if (value && has_any_keys)
				python_emit(visitor, pair[0], EDGE_KEY, pair[0]);
		}
	}
}

u64 python_visit_dict(struct python_heap *heap, u64 address, enum edge_kind kind,
		      const struct python_visitor *visitor)
{
	struct python_object dict;

	if (!python_heap_object_of(heap, address, OBJECT_DICT, &dict) || !dict.size)
		return 0;
	python_visit_entries(heap, python_heap_field(heap, address, CPYTHON_DICT_KEYS),
			     python_heap_field(heap, address, CPYTHON_DICT_VALUES), kind, visitor);
	return dict.size;
}

void python_visit_items(struct python_heap *heap, const struct python_object *object,
			const struct python_visitor *visitor)
{
	u64 address = object->address;
	struct item_span span = span_of(visitor, object->size, 1);

	switch (object->type->kind) {
	case OBJECT_TUPLE:
		python_visit_array(heap, address + heap->layout->tuple_items, object->size,
				   visitor);
		break;
	case OBJECT_LIST:
		visit_list(heap, object, visitor);
		break;
	case OBJECT_SET:
		visit_set(heap, address, visitor);
		break;
	case OBJECT_DEQUE:
		visit_deque_end(heap, object, true, span.head_end, visitor);
		visit_deque_end(heap, object, false, span.end - span.tail_start, visitor);
		break;
	case OBJECT_LRU_CACHE:
		address = python_heap_field(heap, address, CPYTHON_LRU_CACHE_DICT);
		G_GNUC_FALLTHROUGH;
	case OBJECT_DICT:
		python_visit_dict(heap, address, EDGE_VALUE, visitor);
		break;
	default:
		break;
	}
}

s64 python_length(struct python_heap *heap, const struct python_object *object)
{
	u64 address = object->address, length = object->size, capacity = MAX_LENGTH;
	struct python_object cache;

	switch (object->type->kind) {
	case OBJECT_LIST:
		capacity = python_heap_field(heap, address, CPYTHON_LIST_CAPACITY);
		break;
	case OBJECT_SET:
		length = python_heap_field(heap, address, CPYTHON_SET_USED);
		capacity = python_heap_field(heap, address, CPYTHON_SET_MASK);
		break;
	case OBJECT_LRU_CACHE:
		if (!python_heap_object_of(heap,
					   python_heap_field(heap, address, CPYTHON_LRU_CACHE_DICT),
					   OBJECT_DICT, &cache))
			return -1;
		length = cache.size;
		break;
	case OBJECT_DICT:
	case OBJECT_DEQUE:
		break;
	default:
		return -1;
	}
	return length <= capacity && capacity <= MAX_LENGTH ? (s64)length : -1;
}

s64 python_max_length(const struct python_heap *heap, const struct python_object *object)
{
	enum object_kind kind = object->type->kind;
	u32 offset = kind == OBJECT_DEQUE       ? CPYTHON_DEQUE_MAX_LENGTH
		     : kind == OBJECT_LRU_CACHE ? CPYTHON_LRU_CACHE_MAX_SIZE
						: 0;
	u64 most = offset ? python_heap_field(heap, object->address, offset) : 0;

	return most && most <= MAX_LENGTH ? (s64)most : -1;
}
