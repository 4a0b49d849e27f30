/*
 * The objects of a running CPython, and the references between them. Any read may be torn or stale,
 * so every count is bounded, and an address is an object only if it has a live count and a type.
 */
#pragma once

#include "base/hash_table.h"
#include "bpf/python_read.h"
#include "runtime/cpython/object.h"
#include "symbol/own_code.h"
#include "target/root.h"

enum object_kind {
	OBJECT_INVALID,
	OBJECT_VALUE,  /* refers to nothing, and its size is plain: a number, a string */
	OBJECT_OPAQUE, /* refers to nothing that we follow */
	OBJECT_INSTANCE,
	OBJECT_NATIVE, /* has fields that only its C code knows */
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

/* The types that keep their bytes in a block apart. */
enum buffer_kind {
	BUFFER_NONE,
	BUFFER_BYTES,   /* bytearray */
	BUFFER_NUMBERS, /* array.array */
	BUFFER_MAPPING, /* mmap.mmap */
};

struct python_member {
	u64 name_address; /* of a C string */
	u32 offset;
};

struct python_type {
	enum object_kind kind;
	enum buffer_kind buffer;
	bool is_frame;
	bool is_weak; /* what it points to, it does not keep */
	char name[64];
	const struct python_type *base; /* or NULL */
	u64 flags, shared_keys;
	u32 basic_bytes, item_bytes;
	s32 dict_offset, weak_list_offset;
	GArray *members; /* struct python_member: those that hold objects, its bases' too */
};

struct python_object {
	u64 address;
	u64 size; /* the word after the header, which is a length in most types */
	const struct python_type *type;
};

struct python_heap {
	const struct cpython_layout *layout;
	u64 runtime_address;
	struct remote memory;
	struct remote direct; /* for what must be fresh, or may never have been paged in */
	struct table types;
	const struct own_code *own;           /* or NULL; whoever sets it keeps it alive */
	struct root *root;                    /* the same; for reading source files */
	struct python_code_names *code_names; /* NULL until a name is looked up */
	void (*free_code_names)(struct python_code_names *code_names);
};

struct python_heap python_heap_open(const struct cpython_layout *layout, u64 runtime_address,
				    struct remote memory, struct remote direct);
void python_heap_close(struct python_heap *heap);

/* Zero if it cannot be read. */
u64 python_heap_word(const struct python_heap *heap, u64 address);
/* False if there is no live object at `address`. */
bool python_heap_object(struct python_heap *heap, u64 address, struct python_object *out);
/* The same, and false too if it is of another kind. */
bool python_heap_object_of(struct python_heap *heap, u64 address, enum object_kind kind,
			   struct python_object *out);
/* Of an object that may have been freed, since a free list leaves the type in place. */
enum object_kind python_heap_last_kind(struct python_heap *heap, u64 address);
/* A C string, cut to fit. */
bool python_heap_text(const struct python_heap *heap, u64 address, char *out, size_t size);
/* A str, cut to the length of a name; to be freed. NULL if it is none. */
char *python_heap_string(const struct python_heap *heap, u64 address);

enum edge_kind {
	EDGE_ATTRIBUTE, /* the label is a str, as it is for the next three */
	EDGE_LOCAL,
	EDGE_CLOSURE,
	EDGE_DEFAULT,
	EDGE_MEMBER, /* the label is a C string */
	EDGE_INDEX,
	EDGE_VALUE, /* the label is its key */
	EDGE_KEY,   /* of a dict, or an item of a set; the label is the child */
	EDGE_CLASS,
	EDGE_DICT,
	EDGE_INTERNAL, /* the label is an offset */
};

struct python_edge {
	u64 child; /* not yet known to be an object */
	enum edge_kind kind;
	u64 label;
};

/* Only one of every 2^bits places of a container is visited. Equal seeds give equal places. */
struct python_stride {
	u8 bits;
	u64 seed;
};

/* The place that is visited in the `window`th stretch of 2^bits. */
static inline u64 python_sampled_place(u64 window, struct python_stride stride)
{
	u64 chance = hash_mix(hash_mix(1, stride.seed), window) >> 8;

	return window << stride.bits | (chance & ((1ULL << stride.bits) - 1));
}

struct python_visitor {
	void (*visit)(void *context, const struct python_edge *edge);
	void *context;
	/* Of a container with more items than both together, only the oldest and the newest. */
	u32 oldest, newest;
	struct python_stride stride;
};

/* Of a container that can grow; -1 for anything else, or if it makes no sense. */
s64 python_length(struct python_heap *heap, const struct python_object *object);
/* A deque's maxlen or an lru_cache's maxsize; -1 if it has none. */
s64 python_max_length(const struct python_heap *heap, const struct python_object *object);
/* What a container or a tuple holds. */
void python_visit_items(struct python_heap *heap, const struct python_object *object,
			const struct python_visitor *visitor);
/* What an array of `count` pointers holds. */
void python_visit_array(const struct python_heap *heap, u64 array, u64 count,
			const struct python_visitor *visitor);
/* The values of a dict, as edges of `kind`. With `values`, the dict is split. */
void python_visit_entries(struct python_heap *heap, u64 keys, u64 values, enum edge_kind kind,
			  const struct python_visitor *visitor);
/* The address just after the last entry of a dict's keys. */
u64 python_entries_end(const struct python_heap *heap, u64 keys);
/* The values of a dict object. Returns its length; zero if it is no dict. */
u64 python_visit_dict(struct python_heap *heap, u64 address, enum edge_kind kind,
		      const struct python_visitor *visitor);

/* An object's attributes are in a dict, or are values that go with its class's keys, or neither. */
struct python_attributes {
	u64 dict, values;
};

struct python_attributes python_attributes_of(const struct python_heap *heap,
					      const struct python_object *object);

/* All that an object refers to, as a programmer sees it: attributes, not the dict behind them. */
void python_visit_object(struct python_heap *heap, const struct python_object *object,
			 const struct python_visitor *visitor);
void python_visit_frame(struct python_heap *heap, u64 frame, const struct python_visitor *visitor);
/* Zero if there is none. */
u64 python_generator_frame(struct python_heap *heap, const struct python_object *generator);
u64 python_frame_code(struct python_heap *heap, u64 frame);
u64 python_frame_variable_count(struct python_heap *heap, u64 frame);

static inline void python_emit(const struct python_visitor *visitor, u64 child, enum edge_kind kind,
			       u64 label)
{
	if (child && child % 8 == 0)
		visitor->visit(visitor->context, &(struct python_edge){child, kind, label});
}
