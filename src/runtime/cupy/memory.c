/*
 * CuPy's classes are Cython types, whose fields differ between releases. So each field is found
 * from what the type itself says: its size, or the offset of its list of weak references. A field
 * that should hold an object must hold one of the right type.
 */
#include "runtime/cupy/memory.h"

#include "bpf/abi.h"
#include "runtime/cpython/lookup_by_name.h"
#include "runtime/numpy/array.h"

#define MEMORY_MODULE "cupy.cuda.memory."
#define ARRAY_TYPE "cupy._core.core._ndarray_base"
#define MAX_BYTES (1ULL << 41)
#define MAX_GLOBALS 4096
/* A pool rounds each allocation up to a multiple of this. */
#define UNIT_BYTES 512

/* Each of these structs is the end of its type. */
struct memory_fields {
	u64 address, size_bytes;
	u32 ordinal;
};

struct pointer_fields {
	u64 address;
	u32 ordinal;
	u64 memory;
};

struct array_fields {
	u64 descriptor, pointer, base;
};

struct chunk_fields {
	u64 memory, offset, size_bytes, stream, previous, next;
};

/* These lie just before a pool's list of weak references. */
union pool_counters {
	struct {
		u64 chunks_in_use, arenas, total_bytes, limit_bytes;
	} listed; /* up to CuPy 14.0: the first two are dicts */
	struct {
		u64 end_of_mutex, total_bytes, used_bytes, limit_bytes;
	} counted;
};

/* Returns `type` or the base class of it that has this name; or NULL. */
static const struct python_type *base_named(const struct python_type *type, const char *name)
{
	while (type && !g_str_equal(type->name, name))
		type = type->base;
	return type;
}

enum cupy_part cupy_part_of(const struct python_type *type)
{
	static const struct {
		const char *name;
		enum cupy_part part;
	} parts[] = {
		{ARRAY_TYPE, CUPY_ARRAY},
		{MEMORY_MODULE "MemoryPointer", CUPY_POINTER},
		{MEMORY_MODULE "PooledMemory", CUPY_POOLED},
		{MEMORY_MODULE "Memory", CUPY_DRIVER_BLOCK},
		{MEMORY_MODULE "MemoryAsync", CUPY_DRIVER_BLOCK},
		{MEMORY_MODULE "ManagedMemory", CUPY_DRIVER_BLOCK},
		{MEMORY_MODULE "MemoryPool", CUPY_MEMORY_POOL},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		if (base_named(type, parts[i].name))
			return parts[i].part;
	return CUPY_NONE;
}

/* Reads the last fields that the class `name` gives to the object at `address`. */
static bool read_end(struct python_heap *heap, u64 address, const char *name, void *out,
		     size_t size)
{
	struct python_object object;
	const struct python_type *type =
		python_heap_object(heap, address, &object) ? base_named(object.type, name) : NULL;

	return type && type->basic_bytes > size &&
	       remote_read(&heap->memory, address + type->basic_bytes - size, out, size);
}

/* The first word that follows the header of every Python object. */
static u64 first_field(const struct python_heap *heap, const struct python_object *object)
{
	const struct python_type *root = object->type;

	while (root->base)
		root = root->base;
	return python_heap_word(heap, object->address + root->basic_bytes);
}

/* Calls `is_wanted` for each field of an object, until it returns true. */
static bool has_field(struct python_heap *heap, u64 address,
		      bool (*is_wanted)(struct python_heap *, const struct python_object *, void *),
		      void *context)
{
	struct python_object object, field;

	if (!python_heap_object(heap, address, &object))
		return false;
	for (u32 at = 0; at < MIN(object.type->basic_bytes, SMALL_PAGE_BYTES); at += sizeof(u64))
		if (python_heap_object(heap, python_heap_word(heap, address + at), &field) &&
		    is_wanted(heap, &field, context))
			return true;
	return false;
}

/* A compiled function starts with a pointer to its PyMethodDef, which starts with its name. */
static bool allocates_from_driver(struct python_heap *heap, const struct python_object *function,
				  G_GNUC_UNUSED void *context)
{
	static const char *const names[] = {"_malloc", "malloc_async", "malloc_managed", NULL};
	char name[sizeof("malloc_managed") + 1];

	return g_str_has_suffix(function->type->name, "function_or_method") &&
	       python_heap_text(heap, python_heap_word(heap, first_field(heap, function)), name,
				sizeof(name)) &&
	       g_strv_contains(names, name);
}

static bool is_pool_of_driver(struct python_heap *heap, u64 address, struct python_object *pool)
{
	return python_heap_object(heap, address, pool) &&
	       base_named(pool->type, MEMORY_MODULE "SingleDeviceMemoryPool") &&
	       has_field(heap, address, allocates_from_driver, NULL);
}

static bool refers_to_pool_of_driver(struct python_heap *heap, const struct python_object *field,
				     G_GNUC_UNUSED void *context)
{
	struct python_object pool;

	return field->type->is_weak && is_pool_of_driver(heap, first_field(heap, field), &pool);
}

static bool read_memory(struct python_heap *heap, u64 address, struct cupy_allocation *out)
{
	struct memory_fields fields;

	if (!read_end(heap, address, MEMORY_MODULE "BaseMemory", &fields, sizeof(fields)))
		return false;
	*out = (struct cupy_allocation){fields.address, fields.size_bytes, fields.ordinal};
	return fields.address && fields.size_bytes < MAX_BYTES && fields.ordinal < MAX_DEVICES;
}

bool cupy_read_allocation(struct python_heap *heap, const struct python_object *object,
			  struct cupy_allocation *out)
{
	struct pointer_fields pointer;
	struct python_object memory;

	if (cupy_part_of(object->type) == CUPY_POOLED)
		return read_memory(heap, object->address, out) &&
		       out->size_bytes % UNIT_BYTES == 0 &&
		       has_field(heap, object->address, refers_to_pool_of_driver, NULL);
	return read_end(heap, object->address, MEMORY_MODULE "MemoryPointer", &pointer,
			sizeof(pointer)) &&
	       python_heap_object(heap, pointer.memory, &memory) &&
	       cupy_part_of(memory.type) == CUPY_DRIVER_BLOCK &&
	       read_memory(heap, pointer.memory, out) && pointer.ordinal == out->ordinal &&
	       pointer.address - out->address <= out->size_bytes;
}

bool cupy_read_shape(struct python_heap *heap, u64 array, struct array_shape *out)
{
	struct python_object object, pointer;
	struct array_fields fields;
	struct {
		u64 weak_list, element_count, first_dimension, end_of_dimensions;
	} start;

	if (!python_heap_object(heap, array, &object) ||
	    !read_end(heap, array, ARRAY_TYPE, &fields, sizeof(fields)) ||
	    !python_heap_object(heap, fields.pointer, &pointer) ||
	    cupy_part_of(pointer.type) != CUPY_POINTER ||
	    !remote_read(&heap->memory, array + object.type->weak_list_offset, &start,
			 sizeof(start)))
		return false;
	return numpy_read_shape(
		       &heap->memory, heap->layout, fields.descriptor, start.first_dimension,
		       (start.end_of_dimensions - start.first_dimension) / sizeof(u64), out) &&
	       out->bytes % MAX(start.element_count, 1) == 0;
}

struct chunk_sum {
	struct python_heap *heap;
	u64 bytes;
};

static void add_chunk(void *context, const struct python_edge *edge)
{
	struct chunk_sum *sum = context;
	struct chunk_fields chunk;

	if (read_end(sum->heap, edge->child, MEMORY_MODULE "_Chunk", &chunk, sizeof(chunk)))
		sum->bytes += MIN(chunk.size_bytes, MAX_BYTES);
}

static void take_counters(struct python_heap *heap, const union pool_counters *counters,
			  struct cupy_pool *out)
{
	struct chunk_sum used = {heap, 0};
	struct python_object dict;

	if (!python_heap_object_of(heap, counters->listed.chunks_in_use, OBJECT_DICT, &dict)) {
		out->total_bytes = counters->counted.total_bytes;
		out->used_bytes = counters->counted.used_bytes;
		return;
	}
	python_visit_items(heap, &dict,
			   &(struct python_visitor){add_chunk, &used, .oldest = UINT32_MAX});
	out->total_bytes = counters->listed.total_bytes;
	/* A running job may have allocated more since the total was read. */
	out->used_bytes = MIN(used.bytes, out->total_bytes);
}

static bool read_pool(struct python_heap *heap, u64 address, struct cupy_pool *out)
{
	union pool_counters counters;
	struct python_object pool;

	if (!is_pool_of_driver(heap, address, &pool) ||
	    !remote_read(&heap->memory, address + pool.type->weak_list_offset - sizeof(counters),
			 &counters, sizeof(counters)))
		return false;
	take_counters(heap, &counters, out);
	return out->total_bytes < MAX_BYTES && out->used_bytes <= out->total_bytes &&
	       (out->total_bytes | out->used_bytes) % UNIT_BYTES == 0;
}

struct pool_listing {
	struct python_heap *heap;
	GArray *pools;
};

/*
 * The index or the key is the GPU's ordinal. The pool has a field for that too, but CuPy 14 fills
 * it for all pools with the GPU that was current at the first allocation.
 */
static void list_pool(void *context, const struct python_edge *edge)
{
	struct pool_listing *listing = context;
	s64 ordinal = (s64)edge->label;
	struct python_object key;
	struct cupy_pool pool;

	if (edge->kind != EDGE_INDEX && !(python_heap_object(listing->heap, edge->label, &key) &&
					  python_read_integer(listing->heap, &key, &ordinal)))
		return;
	pool.ordinal = (u32)ordinal;
	if (ordinal >= 0 && ordinal < MAX_DEVICES && read_pool(listing->heap, edge->child, &pool))
		g_array_append_val(listing->pools, pool);
}

static bool list_pools_in(struct python_heap *heap, const struct python_object *field, void *pools)
{
	struct pool_listing listing = {heap, pools};

	if (field->type->kind == OBJECT_TUPLE || field->type->kind == OBJECT_DICT)
		python_visit_items(
			heap, field,
			&(struct python_visitor){list_pool, &listing, .oldest = MAX_DEVICES});
	return listing.pools->len;
}

GArray *cupy_read_pools(struct python_heap *heap, u64 memory_pool)
{
	GArray *pools = array_new(struct cupy_pool);

	has_field(heap, memory_pool, list_pools_in, pools);
	return pools;
}

u64 cupy_default_memory_pool(struct python_heap *heap)
{
	return python_find_global(heap, python_find_module(heap, "cupy"), "_default_memory_pool",
				  MAX_GLOBALS);
}
