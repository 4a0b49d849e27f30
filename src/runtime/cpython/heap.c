/* Identifies the type and kind of the Python object at an address in the target's heap. */
#include "runtime/cpython/heap.h"

#define MAX_TYPES 100000
#define MAX_BASES 32
#define MAX_MEMBERS 128
#define MAX_BASIC_BYTES (1 << 20)
#define MAX_NAME_CHARACTERS 80
#define TYPE_WORDS (CPYTHON_TYPE_DICT_OFFSET / 8 + 1)

struct type_entry {
	u64 address;
	struct python_type *type; /* NULL if there is no type at that address */
};

static const struct {
	u64 flag;
	enum object_kind kind;
} kinds_by_flag[] = {
	{CPYTHON_FLAG_LIST, OBJECT_LIST},     {CPYTHON_FLAG_TUPLE, OBJECT_TUPLE},
	{CPYTHON_FLAG_DICT, OBJECT_DICT},     {CPYTHON_FLAG_TYPE, OBJECT_TYPE},
	{CPYTHON_FLAG_INTEGER, OBJECT_VALUE}, {CPYTHON_FLAG_BYTES, OBJECT_VALUE},
	{CPYTHON_FLAG_STRING, OBJECT_VALUE},
};

/*
 * Matched by name, because some of these types are not exported and each import recreates others.
 */
static const struct {
	const char *name;
	enum object_kind kind;
} kinds_by_name[] = {
	{"set", OBJECT_SET},
	{"frozenset", OBJECT_SET},
	{"collections.deque", OBJECT_DEQUE},
	{"functools._lru_cache_wrapper", OBJECT_LRU_CACHE},
	{"functools._lru_list_elem", OBJECT_LRU_LINK},
	{"_thread._local", OBJECT_THREAD_LOCAL},
	{"module", OBJECT_MODULE},
	{"function", OBJECT_FUNCTION},
	{"cell", OBJECT_CELL},
	{"generator", OBJECT_GENERATOR},
	{"coroutine", OBJECT_GENERATOR},
	{"async_generator", OBJECT_GENERATOR},
	{"float", OBJECT_VALUE},
	{"complex", OBJECT_VALUE},
	{"NoneType", OBJECT_VALUE},
	{"frame", OBJECT_OPAQUE},
	{"method_descriptor", OBJECT_OPAQUE},
	{"wrapper_descriptor", OBJECT_OPAQUE},
	{"getset_descriptor", OBJECT_OPAQUE},
	{"member_descriptor", OBJECT_OPAQUE},
	/* Weak references do not keep their targets alive. */
	{"weakref", OBJECT_OPAQUE},
	{"weakproxy", OBJECT_OPAQUE},
	{"weakcallableproxy", OBJECT_OPAQUE},
	{"weakref.ReferenceType", OBJECT_OPAQUE},
	{"weakref.ProxyType", OBJECT_OPAQUE},
	{"weakref.CallableProxyType", OBJECT_OPAQUE},
};

struct python_heap python_heap_open(const struct cpython_layout *layout, u64 runtime_address,
				    struct remote memory, struct remote direct)
{
	return (struct python_heap){layout,
				    runtime_address,
				    memory,
				    direct,
				    .types = TABLE_OF(struct type_entry),
				    .modules = TABLE_OF(struct known_module)};
}

void python_heap_close(struct python_heap *heap)
{
	table_for_each(struct type_entry, entry, &heap->types) {
		if (entry->type)
			g_array_unref(entry->type->members);
		g_free(entry->type);
	}
	table_clear(&heap->types);
	table_clear(&heap->modules);
	g_clear_pointer(&heap->thread_counts, g_array_unref);
	if (heap->code_names)
		heap->free_code_names(heap->code_names);
}

u64 python_heap_word(const struct python_heap *heap, u64 address)
{
	u64 word;

	return remote_read(&heap->memory, address, &word, sizeof(word)) ? word : 0;
}

/* Constants in a binary may be on pages that the target has never touched. */
static bool read_constant(const struct python_heap *heap, u64 address, void *out, size_t size)
{
	return remote_read(&heap->memory, address, out, size) ||
	       remote_read(&heap->direct, address, out, size);
}

bool python_heap_text(const struct python_heap *heap, u64 address, char *out, size_t size)
{
	size_t first = MIN(size - 1, SMALL_PAGE_BYTES - address % SMALL_PAGE_BYTES);

	memset(out, 0, size);
	return read_constant(heap, address, out, first) &&
	       (strlen(out) < first || first == size - 1 ||
		read_constant(heap, address + first, out + first, size - 1 - first));
}

char *python_heap_string(const struct python_heap *heap, u64 address)
{
	return cpython_read_string(heap->layout, &heap->memory, address, MAX_NAME_CHARACTERS);
}

static u32 header_bytes(const struct python_heap *heap)
{
	return cpython_offset(heap->layout, CPYTHON_HEADER_BYTES);
}

static void add_members(const struct python_heap *heap, u64 address, struct python_type *type)
{
	struct {
		u64 name_address;
		u32 type;
		u64 offset, flags, doc;
	} member;

	for (u32 i = 0; address && i < MAX_MEMBERS && type->members->len < MAX_MEMBERS; i++) {
		if (!read_constant(heap, address + i * sizeof(member), &member, sizeof(member)) ||
		    !member.name_address)
			return;
		struct python_member found = {member.name_address, (u32)member.offset};

		if ((member.type == CPYTHON_MEMBER_OBJECT ||
		     member.type == CPYTHON_MEMBER_OBJECT_EX) &&
		    member.offset >= header_bytes(heap) && member.offset < type->basic_bytes &&
		    (s32)member.offset != type->dict_offset)
			g_array_append_val(type->members, found);
	}
}

static enum object_kind kind_by_name(const char *name, u64 flags)
{
	/* A user-defined class that is named "set" is not the built-in set. */
	if (flags & CPYTHON_FLAG_HEAP_TYPE && !strchr(name, '.'))
		return OBJECT_INVALID;
	for (size_t i = 0; i < G_N_ELEMENTS(kinds_by_name); i++)
		if (!strcmp(name, kinds_by_name[i].name))
			return kinds_by_name[i].kind;
	return OBJECT_INVALID;
}

static enum object_kind kind_by_size(const struct python_heap *heap, const struct python_type *type)
{
	u32 known_words =
		type->members->len + (type->dict_offset > 0) + (type->weak_list_offset > 0);

	if (!type->item_bytes && type->basic_bytes <= header_bytes(heap) + 8 * known_words)
		return OBJECT_INSTANCE;
	return type->flags & CPYTHON_FLAG_COLLECTED ? OBJECT_NATIVE : OBJECT_OPAQUE;
}

static void set_traits(struct python_type *type)
{
	static const char *const buffer_names[] = {"", "bytearray", "array.array", "mmap.mmap"};
	bool is_builtin = !(type->flags & CPYTHON_FLAG_HEAP_TYPE) || strchr(type->name, '.');

	for (enum buffer_kind kind = BUFFER_BYTES; is_builtin && kind <= BUFFER_MAPPING; kind++)
		if (g_str_equal(type->name, buffer_names[kind]))
			type->buffer = kind;
	type->is_frame = is_builtin && g_str_equal(type->name, "frame");
	type->is_weak =
		g_str_has_prefix(type->name, "weak") && kind_by_name(type->name, type->flags);
	if (type->base) {
		type->buffer = type->buffer ?: type->base->buffer;
		type->is_weak |= type->base->is_weak;
	}
}

static const struct python_type *find_type(struct python_heap *heap, u64 address, u32 depth);

/* Fills `words` so that fixed offsets apply to it. */
static bool read_type_words(const struct python_heap *heap, u64 address, u64 words[TYPE_WORDS])
{
	return cpython_read_references(heap->layout, &heap->memory, address) &&
	       remote_read(&heap->memory, address + cpython_offset(heap->layout, 0), words,
			   TYPE_WORDS * sizeof(u64)) &&
	       words[CPYTHON_TYPE_BASIC_SIZE / 8] - header_bytes(heap) < MAX_BASIC_BYTES &&
	       words[CPYTHON_TYPE_ITEM_SIZE / 8] < MAX_BASIC_BYTES &&
	       python_heap_field(heap, words[PYTHON_OBJECT_TYPE / 8], CPYTHON_TYPE_FLAGS) &
		       CPYTHON_FLAG_TYPE;
}

static struct python_type *read_type(struct python_heap *heap, u64 address, u32 depth)
{
	struct python_type type = {0};
	u64 words[TYPE_WORDS];

	if (!read_type_words(heap, address, words) ||
	    !python_heap_text(heap, words[PYTHON_TYPE_NAME / 8], type.name, sizeof(type.name)))
		return NULL;
	const struct python_type *base = find_type(heap, words[CPYTHON_TYPE_BASE / 8], depth + 1);

	type.flags = words[CPYTHON_TYPE_FLAGS / 8];
	type.basic_bytes = words[CPYTHON_TYPE_BASIC_SIZE / 8];
	type.item_bytes = words[CPYTHON_TYPE_ITEM_SIZE / 8];
	type.dict_offset = (s32)words[CPYTHON_TYPE_DICT_OFFSET / 8];
	type.weak_list_offset = (s32)words[CPYTHON_TYPE_WEAK_LIST_OFFSET / 8];
	if (type.flags & CPYTHON_FLAG_HEAP_TYPE)
		type.shared_keys = python_heap_word(heap, address + heap->layout->type_shared_keys);
	type.members = base ? g_array_copy(base->members) : array_new(struct python_member);
	add_members(heap, words[CPYTHON_TYPE_MEMBERS / 8], &type);

	type.base = base;
	set_traits(&type);
	type.kind = kind_by_name(type.name, type.flags);
	for (size_t i = 0; i < G_N_ELEMENTS(kinds_by_flag); i++)
		if (type.flags & kinds_by_flag[i].flag)
			type.kind = kinds_by_flag[i].kind;
	if (!type.kind && base && base->kind > OBJECT_NATIVE)
		type.kind = base->kind;
	/*
	 * A subclass of an opaque type has attributes to follow, unless the base is tracked by the
	 * garbage collector, as a weak reference is. Such a subclass stays opaque.
	 */
	if (!type.kind && base && base->kind == OBJECT_OPAQUE &&
	    base->flags & CPYTHON_FLAG_COLLECTED)
		type.kind = OBJECT_OPAQUE;
	if (!type.kind)
		type.kind = kind_by_size(heap, &type);
	return g_memdup2(&type, sizeof(type));
}

static const struct python_type *find_type(struct python_heap *heap, u64 address, u32 depth)
{
	if (!address || address % 8)
		return NULL;
	struct type_entry *entry = table_find(&heap->types, address);

	if (entry)
		return entry->type;
	if (depth > MAX_BASES || heap->types.count >= MAX_TYPES)
		return NULL;
	table_put(&heap->types, address, NULL); /* this placeholder stops a cycle of base classes */
	struct python_type *type = read_type(heap, address, depth);

	entry = table_find(&heap->types, address);
	entry->type = type;
	if (!type)
		table_remove(&heap->types, entry);
	return type;
}

bool python_heap_object(struct python_heap *heap, u64 address, struct python_object *out)
{
	u64 words[CPYTHON_MAX_START_WORDS] = {0};
	u32 bytes = header_bytes(heap);

	/* An object that is only a header may end its mapping, so retry with a shorter read. */
	if (!remote_read(&heap->memory, address, words, bytes + sizeof(u64)) &&
	    !remote_read(&heap->memory, address, words, bytes))
		return false;
	u32 references = cpython_references(heap->layout, words);

	if (!references)
		return false;
	/* The header ends with the type in every build. */
	*out = (struct python_object){address, words[bytes / 8],
				      find_type(heap, words[bytes / 8 - 1], 0), references};
	return out->type;
}

bool python_heap_object_of(struct python_heap *heap, u64 address, enum object_kind kind,
			   struct python_object *out)
{
	return python_heap_object(heap, address, out) && out->type->kind == kind;
}

enum object_kind python_heap_last_kind(struct python_heap *heap, u64 address)
{
	const struct python_type *type =
		find_type(heap, python_heap_field(heap, address, PYTHON_OBJECT_TYPE), 0);

	return type ? type->kind : OBJECT_INVALID;
}
