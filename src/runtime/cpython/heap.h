/*
 * Reads the objects of a running CPython, and the references between them. Any read may be torn or
 * stale, so every count is bounded, and an address counts as an object only if it has a valid
 * reference count and a type.
 */
#pragma once

#include "base/hash_table.h"
#include "bpf/python_read.h"
#include "runtime/cpython/object.h"
#include "symbol/user_packages.h"
#include "target/root_filesystem.h"

enum object_kind {
	OBJECT_INVALID,
	OBJECT_VALUE,  /* a number or a string: no references, and a known size */
	OBJECT_OPAQUE, /* refers to nothing that we follow */
	OBJECT_INSTANCE,
	OBJECT_NATIVE, /* a C type with fields whose layout we do not know */
	OBJECT_TYPE,
	OBJECT_MODULE,
	OBJECT_FUNCTION,
	OBJECT_CELL,
	OBJECT_GENERATOR,
	OBJECT_THREAD_LOCAL,
	OBJECT_LRU_LINK,
	OBJECT_TUPLE,
	/* The containers that can grow. */
	OBJECT_LIST,
	OBJECT_DICT,
	OBJECT_SET,
	OBJECT_DEQUE,
	OBJECT_LRU_CACHE,
};

/* The types that keep their data in a separate block. */
enum buffer_kind {
	BUFFER_NONE,
	BUFFER_BYTES,   /* bytearray */
	BUFFER_NUMBERS, /* array.array */
	BUFFER_MAPPING, /* mmap.mmap */
};

struct python_member {
	u64 name_address; /* the address of its name, a C string */
	u32 offset;
};

struct python_type {
	enum object_kind kind;
	enum buffer_kind buffer;
	bool is_frame;
	bool is_weak; /* a weak reference: it does not keep its target alive */
	char name[64];
	const struct python_type *base; /* or NULL */
	u64 flags, shared_keys;
	u32 basic_bytes, item_bytes;
	s32 dict_offset, weak_list_offset;
	GArray *members; /* struct python_member: object fields, including inherited ones */
};

struct python_object {
	u64 address;
	u64 size; /* the word after the header, which is a length in most types */
	const struct python_type *type;
	u32 header_references; /* python_references() gives the whole count */
};

struct known_module {
	u64 key; /* the address of a module, or of its globals */
	bool is_user;
};

struct python_heap {
	const struct cpython_layout *layout;
	u64 runtime_address;
	struct remote memory;
	struct remote direct; /* uncached: for fresh reads, and pages that may not be resident */
	struct table types;
	struct table modules;       /* struct known_module */
	GArray *thread_counts;      /* s32, by an object's id; NULL until it is needed */
	const struct own_code *own; /* says which packages are the user's; or NULL. Not owned */
	struct root *root;          /* for reading source files; or NULL. Not owned */
	struct python_code_names *code_names; /* NULL until a name is looked up */
	void (*free_code_names)(struct python_code_names *code_names);
};

struct python_heap python_heap_open(const struct cpython_layout *layout, u64 runtime_address,
				    struct remote memory, struct remote direct);
void python_heap_close(struct python_heap *heap);

/* Returns the word at `address`, or 0 if it cannot be read. */
u64 python_heap_word(const struct python_heap *heap, u64 address);

/* Like python_heap_word(), for the field of an object that has that fixed offset. */
static inline u64 python_heap_field(const struct python_heap *heap, u64 object, u32 fixed_offset)
{
	return python_heap_word(heap, object + cpython_offset(heap->layout, fixed_offset));
}

/* False if there is no live object at `address`. */
bool python_heap_object(struct python_heap *heap, u64 address, struct python_object *out);
/* Like python_heap_object(), but also false if the object is of another kind. */
bool python_heap_object_of(struct python_heap *heap, u64 address, enum object_kind kind,
			   struct python_object *out);
/* The kind of an object that may have been freed. CPython's free lists keep the type pointer. */
enum object_kind python_heap_last_kind(struct python_heap *heap, u64 address);
/* Reads a C string, truncated to fit `out`. */
bool python_heap_text(const struct python_heap *heap, u64 address, char *out, size_t size);
/* Reads a str, truncated to the length limit for names. The caller frees it. NULL if not a str. */
char *python_heap_string(const struct python_heap *heap, u64 address);

enum edge_kind {
	EDGE_ATTRIBUTE, /* an edge's `label` is a str for this kind and the next three */
	EDGE_LOCAL,
	EDGE_CLOSURE,
	EDGE_DEFAULT,
	EDGE_MEMBER, /* `label` is a C string */
	EDGE_INDEX,
	EDGE_VALUE, /* a dict's value; `label` is its key */
	EDGE_KEY,   /* a dict key or a set item; `label` equals `child` */
	EDGE_CLASS,
	EDGE_DICT,
	EDGE_INTERNAL, /* `label` is an offset */
};

struct python_edge {
	u64 child; /* an address that is not yet known to hold an object */
	enum edge_kind kind;
	u64 label;
};

/* Sampling: one in every 2^bits positions is visited. The same seed gives the same positions. */
struct python_stride {
	u8 bits;
	u64 seed;
};

/* Positions are divided into groups of 2^bits. Returns the one to visit in group `window`. */
static inline u64 python_sampled_place(u64 window, struct python_stride stride)
{
	u64 chance = hash_mix(hash_mix(1, stride.seed), window) >> 8;

	return window << stride.bits | (chance & ((1ULL << stride.bits) - 1));
}

struct python_visitor {
	void (*visit)(void *context, const struct python_edge *edge);
	void *context;
	/* How many items to visit at each end of a container. Items in between are skipped. */
	u32 oldest, newest;
	struct python_stride stride;
};

/* The length of a container that can grow. -1 for any other object, or an implausible length. */
s64 python_length(struct python_heap *heap, const struct python_object *object);
/* A deque's maxlen or an lru_cache's maxsize; -1 if it has none. */
s64 python_max_length(const struct python_heap *heap, const struct python_object *object);
/* Visits the items of a container or a tuple. */
void python_visit_items(struct python_heap *heap, const struct python_object *object,
			const struct python_visitor *visitor);
/* Visits the objects in an array of `count` pointers. */
void python_visit_array(const struct python_heap *heap, u64 array, u64 count,
			const struct python_visitor *visitor);
/* Visits the values of a dict as edges of `kind`. `values` is nonzero only for a split dict. */
void python_visit_entries(struct python_heap *heap, u64 keys, u64 values, enum edge_kind kind,
			  const struct python_visitor *visitor);
/* The address just after the last entry of a dict's keys. */
u64 python_entries_end(const struct python_heap *heap, u64 keys);
/* Visits the values of a dict object. Returns its length, or 0 if it is not a dict. */
u64 python_visit_dict(struct python_heap *heap, u64 address, enum edge_kind kind,
		      const struct python_visitor *visitor);

/*
 * An object keeps its attributes in a dict, or in an array of values whose keys its class holds.
 * Both fields are 0 if it has neither.
 */
struct python_attributes {
	u64 dict, values;
};

struct python_attributes python_attributes_of(const struct python_heap *heap,
					      const struct python_object *object);

/*
 * Visits everything that an object refers to, as a programmer sees it. For example, it visits the
 * attributes and not the dict that stores them.
 */
void python_visit_object(struct python_heap *heap, const struct python_object *object,
			 const struct python_visitor *visitor);
void python_visit_frame(struct python_heap *heap, u64 frame, const struct python_visitor *visitor);
/* Returns the generator's frame, or 0 if it has none. */
u64 python_generator_frame(struct python_heap *heap, const struct python_object *generator);
u64 python_frame_code(struct python_heap *heap, u64 frame);
u64 python_frame_variable_count(struct python_heap *heap, u64 frame);

static inline void python_emit(const struct python_visitor *visitor, u64 child, enum edge_kind kind,
			       u64 label)
{
	if (child && child % 8 == 0)
		visitor->visit(visitor->context, &(struct python_edge){child, kind, label});
}
