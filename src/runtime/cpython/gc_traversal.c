/*
 * Lists an object's references and the blocks that it owns. Containers and buffers are decoded
 * exactly. For any other type, every word is reported as a possible reference.
 */
#include "runtime/cpython/gc_traversal.h"

#define MAX_FIELD_WORDS 512
#define MAX_OBJECT_BYTES (1ULL << 46)
/* How far into a frame's value stack to look, which is where a loop keeps its iterator. */
#define STACK_SLOTS 16
#define DEQUE_BLOCK_BYTES ((CPYTHON_DEQUE_BLOCK_ITEMS + 2) * 8ULL)

struct visit {
	struct python_heap *heap;
	const struct python_object *object;
	const struct reference_visitor *out;
	u64 known[MAX_FIELD_WORDS / 64]; /* a bit for each field that has been handled */
	bool with_keys, in_container;
};

/* Marks a field as handled. Returns its value the first time, and 0 after that. */
static u64 take(struct visit *visit, u64 offset)
{
	u64 word = offset / 8, bit = 1ULL << word % 64;

	if (word >= MAX_FIELD_WORDS || visit->known[word / 64] & bit)
		return 0;
	visit->known[word / 64] |= bit;
	return python_heap_word(visit->heap, visit->object->address + offset);
}

static void skip(struct visit *visit, u32 from, u32 to)
{
	for (u32 word = from / 8; word < MIN(to / 8, MAX_FIELD_WORDS); word++)
		visit->known[word / 64] |= 1ULL << word % 64;
}

static u64 take_fixed(struct visit *visit, u32 fixed_offset)
{
	return take(visit, cpython_offset(visit->heap->layout, fixed_offset));
}

static void skip_up_to(struct visit *visit, u32 fixed_offset)
{
	skip(visit, 0, cpython_offset(visit->heap->layout, fixed_offset));
}

static void refer(const struct reference_visitor *out, u64 address, enum reference_kind kind)
{
	if (address >= 64 * KIB && address % 8 == 0)
		out->refers(out->context, address, kind);
}

static void own(const struct visit *visit, u64 address, u64 size_bytes)
{
	if (address && size_bytes < MAX_OBJECT_BYTES)
		visit->out->owns(visit->out->context, address, size_bytes);
}

static void take_item(void *context, const struct python_edge *edge)
{
	const struct visit *visit = context;
	struct reference_visitor out = *visit->out;

	if (visit->in_container)
		out.refers = out.has_item;
	refer(&out, edge->child, REFERENCE_COUNTED);
	if (visit->with_keys)
		refer(&out, edge->label, REFERENCE_INCIDENTAL);
}

static struct python_visitor container_items(struct visit *visit)
{
	visit->in_container = true;
	return (struct python_visitor){take_item, visit, .oldest = UINT32_MAX,
				       .stride = visit->out->stride};
}

static void visit_dict(struct visit *visit)
{
	struct python_visitor items = container_items(visit);
	u64 keys = take_fixed(visit, CPYTHON_DICT_KEYS);
	u64 values = take_fixed(visit, CPYTHON_DICT_VALUES);
	bool is_embedded = values && visit->heap->layout->stack.minor >= 13 &&
			   (u8)python_heap_word(visit->heap, values + CPYTHON_VALUES_EMBEDDED);

	skip_up_to(visit, CPYTHON_DICT_KEYS);
	visit->with_keys = !values;
	python_visit_entries(visit->heap, keys, values, EDGE_ATTRIBUTE, &items);
	visit->with_keys = false;
	if (!values)
		own(visit, keys, python_entries_end(visit->heap, keys) - keys);
	else if (!is_embedded)
		own(visit, values, visit->object->size * 8);
}

static void visit_deque_blocks(struct visit *visit)
{
	u64 block = take_fixed(visit, CPYTHON_DEQUE_LEFT_BLOCK);
	u64 last = take_fixed(visit, CPYTHON_DEQUE_RIGHT_BLOCK);

	for (u64 left = visit->object->size / CPYTHON_DEQUE_BLOCK_ITEMS + 2; block && left;
	     left--) {
		own(visit, block, DEQUE_BLOCK_BYTES);
		block = block == last
				? 0
				: python_heap_word(visit->heap, block + DEQUE_BLOCK_BYTES - 8);
	}
}

static void visit_container(struct visit *visit)
{
	struct python_visitor items = container_items(visit);
	enum object_kind kind = visit->object->type->kind;

	if (kind != OBJECT_TUPLE && python_length(visit->heap, visit->object) < 0)
		return;
	python_visit_items(visit->heap, visit->object, &items);
	if (kind == OBJECT_LIST) {
		u64 array = take_fixed(visit, CPYTHON_LIST_ITEMS);

		own(visit, array, take_fixed(visit, CPYTHON_LIST_CAPACITY) * 8);
	} else if (kind == OBJECT_SET) {
		u64 table = take_fixed(visit, CPYTHON_SET_TABLE);

		if (table != visit->object->address +
				     cpython_offset(visit->heap->layout, CPYTHON_SET_SMALL_TABLE))
			own(visit, table, (take_fixed(visit, CPYTHON_SET_MASK) + 1) * 16);
		skip_up_to(visit, CPYTHON_SET_SMALL_TABLE_END);
	} else if (kind == OBJECT_DEQUE) {
		visit_deque_blocks(visit);
	} else {
		skip(visit, 0, MAX_FIELD_WORDS * 8);
	}
}

/* A non-ASCII str may own a UTF-8 copy. A str subclass keeps its text in a separate block. */
static void visit_string(struct visit *visit)
{
	const struct cpython_layout *layout = visit->heap->layout;
	struct string_form form =
		cpython_string_form(layout, take_fixed(visit, CPYTHON_STRING_STATE));

	if (!form.is_compact)
		own(visit, take(visit, layout->compact_text),
		    visit->object->size * form.character_bytes);
	if (!form.is_ascii) {
		u64 copy = take(visit, layout->stack.ascii_text + 8);

		own(visit, copy, take(visit, layout->stack.ascii_text));
	}
}

static void visit_buffer(struct visit *visit)
{
	const struct python_type *type = visit->object->type;
	u64 data, unit_bytes = 1;

	if (type->buffer == BUFFER_MAPPING) {
		data = take_fixed(visit, CPYTHON_MMAP_DATA);
		own(visit, data, take_fixed(visit, CPYTHON_MMAP_SIZE));
	} else if (type->buffer == BUFFER_BYTES) {
		data = take_fixed(visit, CPYTHON_BYTEARRAY_DATA);
		own(visit, data, take_fixed(visit, CPYTHON_BYTEARRAY_CAPACITY));
		take_fixed(visit, CPYTHON_BYTEARRAY_DATA + 8); /* a second pointer into the data */
	} else if (type->buffer == BUFFER_NUMBERS) {
		data = take_fixed(visit, CPYTHON_ARRAY_DATA);
		unit_bytes = python_heap_word(visit->heap,
					      take_fixed(visit, CPYTHON_ARRAY_DESCRIPTOR)) >>
			     32;
		own(visit, data, take_fixed(visit, CPYTHON_ARRAY_CAPACITY) * unit_bytes);
	}
}

static void visit_attributes(struct visit *visit)
{
	const struct python_object *object = visit->object;
	struct python_attributes attributes = python_attributes_of(visit->heap, object);
	struct python_visitor items = {take_item, visit, .oldest = UINT32_MAX};

	if (object->type->dict_offset > 0)
		skip(visit, object->type->dict_offset, object->type->dict_offset + 8);
	if (object->type->weak_list_offset > 0)
		skip(visit, object->type->weak_list_offset, object->type->weak_list_offset + 8);
	refer(visit->out, attributes.dict, REFERENCE_COUNTED);
	if (!attributes.values)
		return;
	python_visit_entries(visit->heap, object->type->shared_keys, attributes.values,
			     EDGE_ATTRIBUTE, &items);
	if (visit->heap->layout->stack.minor < 13)
		own(visit, attributes.values, 8);
}

void python_visit_references(struct python_heap *heap, const struct python_object *object,
			     const struct reference_visitor *visitor)
{
	const struct python_type *type = object->type;
	struct visit visit = {heap, object, visitor, .with_keys = false};

	if (type->flags & CPYTHON_FLAG_HEAP_TYPE)
		refer(visitor, take_fixed(&visit, PYTHON_OBJECT_TYPE), REFERENCE_INCIDENTAL);
	visit_attributes(&visit);
	array_for_each(const struct python_member, member, type->members)
		refer(visitor, take(&visit, member->offset), REFERENCE_COUNTED);
	visit_buffer(&visit);
	if (type->flags & CPYTHON_FLAG_STRING)
		visit_string(&visit);
	else if (type->kind == OBJECT_DICT)
		visit_dict(&visit);
	else if (type->kind >= OBJECT_TUPLE && type->kind != OBJECT_LRU_CACHE)
		visit_container(&visit);
	else if (type->kind == OBJECT_LRU_CACHE || type->kind == OBJECT_LRU_LINK)
		skip_up_to(&visit, CPYTHON_LRU_NEIGHBOURS_END);
	else if (type->kind == OBJECT_CELL)
		refer(visitor, take_fixed(&visit, CPYTHON_CELL_VALUE), REFERENCE_COUNTED);
	else if (type->kind == OBJECT_GENERATOR && heap->layout->generator_state)
		skip(&visit, heap->layout->generator_frame, type->basic_bytes);
	else if (type->is_frame)
		skip(&visit,
		     heap->layout->stack.minor >= 11
			     ? cpython_offset(heap->layout, CPYTHON_FRAME_DATA)
			     : CPYTHON_OLD_FRAME_VALUES,
		     type->basic_bytes);
	if (type->kind == OBJECT_VALUE || type->is_weak)
		return;
	for (u32 offset = cpython_offset(heap->layout, CPYTHON_HEADER_BYTES);
	     offset + 8 <= MIN(type->basic_bytes, MAX_FIELD_WORDS * 8); offset += 8)
		refer(visitor, take(&visit, offset), REFERENCE_WORD);
}

u64 python_frame_within(struct python_heap *heap, const struct python_object *object)
{
	if (heap->layout->stack.minor < 11)
		return object->type->is_frame ? object->address : 0;
	if (object->type->kind == OBJECT_GENERATOR)
		return python_generator_frame(heap, object);
	/* When a frame finishes, its data is copied into its frame object. */
	u64 frame = object->type->is_frame
			    ? python_heap_field(heap, object->address, CPYTHON_FRAME_DATA)
			    : 0;

	return frame - object->address <= object->type->basic_bytes ? frame : 0;
}

void python_visit_frame_references(struct python_heap *heap, u64 frame,
				   const struct reference_visitor *visitor)
{
	u64 count = python_frame_variable_count(heap, frame);
	u64 slots = frame + heap->layout->stack.frame_variables;
	u64 code = python_frame_code(heap, frame);
	u32 stack_slots = python_heap_word(heap, code + heap->layout->code_stack_size);

	if (!code)
		return;
	for (u64 i = 0; i < count + MIN(stack_slots, STACK_SLOTS); i++)
		refer(visitor, python_heap_word(heap, slots + i * 8) & ~1ULL,
		      i < count ? REFERENCE_COUNTED : REFERENCE_WORD);
	/* The frame's header refers to its function, its code and its namespaces. */
	for (u64 at = frame; heap->layout->stack.minor >= 11 && at < slots; at += 8)
		refer(visitor, python_heap_word(heap, at) & ~1ULL, REFERENCE_WORD);
}

u32 python_lead_bytes(const struct python_heap *heap, const struct python_type *type)
{
	u32 minor = heap->layout->stack.minor;
	u64 managed = minor >= 12   ? CPYTHON_FLAG_MANAGED_DICT | CPYTHON_FLAG_MANAGED_WEAK_LIST
		      : minor == 11 ? CPYTHON_FLAG_MANAGED_DICT
				    : 0;

	return (type->flags & CPYTHON_FLAG_COLLECTED ? heap->layout->collector_lead : 0) +
	       (type->flags & managed ? 16 : 0);
}

u64 python_object_bytes(const struct python_heap *heap, const struct python_object *object)
{
	const struct python_type *type = object->type;
	u64 length = MIN(object->size, -object->size);

	if (length >= MAX_OBJECT_BYTES / 8 || type->kind == OBJECT_GENERATOR || type->is_frame)
		return type->basic_bytes;
	if (type->flags & CPYTHON_FLAG_STRING) {
		struct string_form form =
			cpython_string_form(heap->layout, python_heap_field(heap, object->address,
									    CPYTHON_STRING_STATE));

		if (!form.is_compact)
			return type->basic_bytes;
		return (form.is_ascii ? heap->layout->stack.ascii_text
				      : heap->layout->compact_text) +
		       (length + 1) * form.character_bytes;
	}
	/* From 3.12 an int's size shares its word with three flag bits. */
	if (type->flags & CPYTHON_FLAG_INTEGER && heap->layout->stack.minor >= 12)
		length >>= 3;
	return type->basic_bytes + MIN(length * type->item_bytes, MAX_OBJECT_BYTES);
}

bool python_object_in_block(struct python_heap *heap, struct address_range block,
			    struct python_object *out)
{
	/* What comes before an object in its block never looks like an object's header. */
	for (u32 lead = 0; lead <= PYTHON_MAX_LEAD_BYTES && block.start + lead < block.end;
	     lead += 16)
		if (python_heap_object(heap, block.start + lead, out) &&
		    python_lead_bytes(heap, out->type) == lead &&
		    python_object_bytes(heap, out) <=
			    block.end - out->address + CPYTHON_HEADER_BYTES)
			return true;
	return false;
}
