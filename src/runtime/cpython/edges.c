/* Visits the references of Python objects and frames, other than the items of containers. */
#include "runtime/cpython/heap.h"

#define MAX_VARIABLES 1024
#define MAX_NATIVE_BYTES 512
/* An attribute dict with at least this many entries counts as a container that may be growing. */
#define MANY_ATTRIBUTES 64
/* How far into a suspended frame's value stack to look for the coroutine that it awaits. */
#define AWAIT_SLOTS 8

struct tuple {
	u64 items, count;
};

/* Returns the tuple that the word at `field` points to, or an empty one if it is not a tuple. */
static struct tuple tuple_at(struct python_heap *heap, u64 field)
{
	struct python_object object;

	if (!python_heap_object_of(heap, python_heap_word(heap, field), OBJECT_TUPLE, &object))
		return (struct tuple){0};
	return (struct tuple){object.address + heap->layout->tuple_items,
			      MIN(object.size, MAX_VARIABLES)};
}

/* From 3.14, a reference in a frame has a flag in bit 0. If bit 1 is set too, it is an integer. */
static u64 reference_at(const struct python_heap *heap, u64 field)
{
	return python_heap_word(heap, field) & ~1ULL;
}

/* Visits a frame's variables. One that an inner function shares is read through its cell object. */
static void visit_variables(struct python_heap *heap, u64 values, u64 names, u64 count,
			    enum edge_kind kind, const struct python_visitor *visitor)
{
	for (u64 i = 0; i < count; i++) {
		u64 value = reference_at(heap, values + i * 8);
		struct python_object cell;

		if (python_heap_object_of(heap, value, OBJECT_CELL, &cell))
			value = python_heap_field(heap, value, CPYTHON_CELL_VALUE);
		python_emit(visitor, value, kind, python_heap_word(heap, names + i * 8));
	}
}

static u64 code_at(struct python_heap *heap, u64 field)
{
	struct python_object code;

	return python_heap_object(heap, reference_at(heap, field), &code) &&
			       !strcmp(code.type->name, "code")
		       ? code.address
		       : 0;
}

u64 python_frame_code(struct python_heap *heap, u64 frame)
{
	return code_at(heap, frame + heap->layout->stack.frame_code);
}

u64 python_frame_variable_count(struct python_heap *heap, u64 frame)
{
	const struct cpython_layout *layout = heap->layout;
	u64 code = python_frame_code(heap, frame);
	u64 count = tuple_at(heap, code + layout->code_variable_names).count;

	if (layout->code_cell_names)
		count += tuple_at(heap, code + layout->code_cell_names).count +
			 tuple_at(heap, code + layout->code_free_names).count;
	return code ? count : 0;
}

/* Returns the address of the frame's value stack, which follows its variables; or zero. */
static u64 visit_locals(struct python_heap *heap, u64 frame, const struct python_visitor *visitor)
{
	const struct cpython_layout *layout = heap->layout;
	const u16 name_fields[] = {layout->code_variable_names, layout->code_cell_names,
				   layout->code_free_names};
	u64 code = python_frame_code(heap, frame), values = frame + layout->stack.frame_variables;

	if (!code)
		return 0;
	for (size_t i = 0; i < G_N_ELEMENTS(name_fields) && name_fields[i]; i++) {
		struct tuple names = tuple_at(heap, code + name_fields[i]);

		visit_variables(heap, values, names.items, names.count, EDGE_LOCAL, visitor);
		values += names.count * 8;
	}
	return values;
}

void python_visit_frame(struct python_heap *heap, u64 frame, const struct python_visitor *visitor)
{
	visit_locals(heap, frame, visitor);
}

u64 python_generator_frame(struct python_heap *heap, const struct python_object *generator)
{
	const struct cpython_layout *layout = heap->layout;
	u64 field = generator->address + layout->generator_frame;

	if (!layout->generator_state)
		return python_heap_word(heap, field);
	int8_t state = (int8_t)python_heap_word(heap, generator->address + layout->generator_state);

	return state < layout->generator_finished ? field : 0;
}

static void visit_generator(struct python_heap *heap, const struct python_object *generator,
			    const struct python_visitor *visitor)
{
	u64 frame = python_generator_frame(heap, generator);
	u64 stack = frame ? visit_locals(heap, frame, visitor) : 0;
	struct python_object inner;

	/*
	 * Look for the awaited coroutine on the value stack. A stale slot does no harm, because a
	 * generator's locals are named after its function and not after the path to it.
	 */
	for (u64 i = 0; stack && i < AWAIT_SLOTS; i++)
		if (python_heap_object_of(heap, reference_at(heap, stack + i * 8), OBJECT_GENERATOR,
					  &inner))
			python_emit(visitor, inner.address, EDGE_INTERNAL, i);
}

static void visit_function(struct python_heap *heap, u64 function,
			   const struct python_visitor *visitor)
{
	const struct cpython_layout *layout = heap->layout;
	struct tuple cells = tuple_at(heap, function + layout->function_closure);
	struct tuple defaults = tuple_at(heap, function + layout->function_defaults);

	python_visit_dict(heap,
			  python_heap_word(heap, function + layout->function_keyword_defaults),
			  EDGE_DEFAULT, visitor);
	u64 code =
		cells.count || defaults.count ? code_at(heap, function + layout->function_code) : 0;

	if (!code)
		return;
	struct tuple names = tuple_at(heap, code + layout->code_variable_names);
	struct tuple free_names =
		layout->code_free_names ? tuple_at(heap, code + layout->code_free_names) : names;
	u32 argument_count = python_heap_word(heap, code + layout->code_argument_count);

	if (cells.count <= free_names.count)
		visit_variables(heap, cells.items,
				free_names.items + (free_names.count - cells.count) * 8,
				cells.count, EDGE_CLOSURE, visitor);
	if (defaults.count <= argument_count && argument_count <= names.count)
		visit_variables(heap, defaults.items,
				names.items + (argument_count - defaults.count) * 8, defaults.count,
				EDGE_DEFAULT, visitor);
}

static void visit_attribute_dict(struct python_heap *heap, u64 dict,
				 const struct python_visitor *visitor)
{
	if (python_visit_dict(heap, dict, EDGE_ATTRIBUTE, visitor) >= MANY_ATTRIBUTES)
		python_emit(visitor, dict, EDGE_DICT, 0);
}

/* From 3.11 most instances have no dict, only an array of values whose keys the class holds. */
static struct python_attributes managed_attributes_of(const struct python_heap *heap,
						      const struct python_object *object)
{
	u32 minor = heap->layout->stack.minor;
	u64 dict = python_heap_word(heap, object->address - heap->layout->managed_dict_lead),
	    values = 0;

	if (minor == 11) {
		values = python_heap_word(heap, object->address + CPYTHON_MANAGED_VALUES);
	} else if (minor == 12) {
		values = dict & 1 ? dict + 1 : 0;
	} else if (!dict && object->type->flags & CPYTHON_FLAG_INLINE_VALUES) {
		values = object->address + object->type->basic_bytes;
		if (!(u8)python_heap_word(heap, values + CPYTHON_VALUES_VALID))
			values = 0;
	}
	return (struct python_attributes){values ? 0 : dict, values};
}

struct python_attributes python_attributes_of(const struct python_heap *heap,
					      const struct python_object *object)
{
	const struct python_type *type = object->type;
	u64 field = object->address + type->dict_offset;

	if (heap->layout->stack.minor >= 11 && type->flags & CPYTHON_FLAG_MANAGED_DICT)
		return managed_attributes_of(heap, object);
	if (type->dict_offset < 0) /* the offset is from the end of a variable-size object */
		field += (type->basic_bytes + object->size * type->item_bytes + 7) & ~7ULL;
	return (struct python_attributes){.dict = type->dict_offset ? python_heap_word(heap, field)
								    : 0};
}

static void visit_own_dict(struct python_heap *heap, const struct python_object *object,
			   const struct python_visitor *visitor)
{
	struct python_attributes attributes = python_attributes_of(heap, object);

	if (attributes.values)
		python_visit_entries(heap, object->type->shared_keys, attributes.values,
				     EDGE_ATTRIBUTE, visitor);
	else if (attributes.dict)
		visit_attribute_dict(heap, attributes.dict, visitor);
}

static void visit_members(const struct python_heap *heap, const struct python_object *object,
			  const struct python_visitor *visitor)
{
	array_for_each(const struct python_member, member, object->type->members)
		python_emit(visitor, python_heap_word(heap, object->address + member->offset),
			    EDGE_MEMBER, member->name_address);
}

/* Treats every word as a possible reference. Words that point to no object are dropped later. */
static void visit_native_words(const struct python_heap *heap, const struct python_object *object,
			       const struct python_visitor *visitor)
{
	const struct python_type *type = object->type;
	s32 end = MIN(type->basic_bytes, MAX_NATIVE_BYTES);

	for (s32 offset = (s32)cpython_offset(heap->layout, CPYTHON_HEADER_BYTES);
	     offset + 8 <= end; offset += 8)
		if (offset != type->dict_offset && offset != type->weak_list_offset)
			python_emit(visitor, python_heap_word(heap, object->address + offset),
				    EDGE_INTERNAL, offset);
}

struct thread_dicts {
	struct python_heap *heap;
	const struct python_visitor *visitor;
	u32 count;
};

static void visit_thread_dict(void *context, const struct python_edge *edge)
{
	struct thread_dicts *dicts = context;

	if (edge->kind == EDGE_VALUE && dicts->count++ < MAX_VARIABLES)
		python_visit_dict(dicts->heap, edge->child, EDGE_ATTRIBUTE, dicts->visitor);
}

/*
 * A threading.local has a dict with one dict per thread. The field moved in a CPython patch
 * release, so both offsets are tried.
 */
static void visit_thread_local(struct python_heap *heap, u64 local,
			       const struct python_visitor *visitor)
{
	struct thread_dicts dicts = {heap, visitor, 0};
	struct python_visitor each = {visit_thread_dict, &dicts, .oldest = MAX_VARIABLES};

	if (!python_visit_dict(heap, python_heap_field(heap, local, CPYTHON_LOCAL_DICTS),
			       EDGE_VALUE, &each))
		python_visit_dict(heap, python_heap_field(heap, local, CPYTHON_OLD_LOCAL_DICTS),
				  EDGE_VALUE, &each);
}

void python_visit_object(struct python_heap *heap, const struct python_object *object,
			 const struct python_visitor *visitor)
{
	u64 address = object->address;

	switch (object->type->kind) {
	case OBJECT_INVALID:
	case OBJECT_VALUE:
	case OBJECT_OPAQUE:
		return;
	case OBJECT_TYPE:
		visit_attribute_dict(heap, python_heap_field(heap, address, CPYTHON_TYPE_DICT),
				     visitor);
		python_emit(visitor, python_heap_field(heap, address, CPYTHON_TYPE_BASE),
			    EDGE_CLASS, CPYTHON_TYPE_BASE);
		return;
	case OBJECT_FUNCTION:
		visit_function(heap, address, visitor);
		visit_own_dict(heap, object, visitor);
		return;
	case OBJECT_CELL:
		python_emit(visitor, python_heap_field(heap, address, CPYTHON_CELL_VALUE),
			    EDGE_INTERNAL, 0);
		return;
	case OBJECT_LRU_LINK:
		python_emit(visitor, python_heap_field(heap, address, CPYTHON_LRU_LINK_RESULT),
			    EDGE_INTERNAL, 0);
		return;
	case OBJECT_GENERATOR:
		visit_generator(heap, object, visitor);
		return;
	case OBJECT_THREAD_LOCAL:
		visit_thread_local(heap, address, visitor);
		break;
	default:
		python_visit_items(heap, object, visitor);
	}
	visit_own_dict(heap, object, visitor);
	visit_members(heap, object, visitor);
	if (object->type->kind == OBJECT_NATIVE)
		visit_native_words(heap, object, visitor);
	if (object->type->flags & CPYTHON_FLAG_HEAP_TYPE)
		python_emit(visitor, python_heap_field(heap, address, PYTHON_OBJECT_TYPE),
			    EDGE_CLASS, PYTHON_OBJECT_TYPE);
}
