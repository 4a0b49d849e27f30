/* Finds the members of a TensorImpl and of a StorageImpl. */
#include "runtime/torch/tensors.h"

#include "model/gpu_cache.h"
#include "runtime/cxx/objects.h"

#define TENSOR_BYTES 192
#define INLINE_DIMENSIONS 5
#define MAX_DIMENSIONS 64
/* In a TensorImpl, the number of dimensions is in this range of words after the storage pointer. */
#define FIRST_SIZES_WORD 4
#define LAST_SIZES_WORD 7
/*
 * The positions of the element count and the dtype, in words after the number of dimensions. The
 * sizes, the strides and an offset lie between.
 */
#define ELEMENTS_WORD 12
#define TYPE_WORD 13
#define DEVICE_CPU 0
#define DEVICE_CUDA 1

/* Indexed by c10::ScalarType, whose order is fixed because saved files depend on it. */
static const struct {
	const char *name;
	u8 bytes;
} element_types[] = {
	{"uint8", 1},
	{"int8", 1},
	{"int16", 2},
	{"int32", 4},
	{"int64", 8},
	{"float16", 2},
	{"float32", 4},
	{"float64", 8},
	{"complex32", 4},
	{"complex64", 8},
	{"complex128", 16},
	{"bool", 1},
	{"qint8", 1},
	{"quint8", 1},
	{"qint32", 4},
	{"bfloat16", 2},
	{"quint4x2", 1},
	{"quint2x4", 1},
	{"bits1x8", 1},
	{"bits2x4", 1},
	{"bits4x2", 1},
	{"bits8", 1},
	{"bits16", 2},
	{"float8_e5m2", 1},
	{"float8_e4m3fn", 1},
	{"float8_e5m2fnuz", 1},
	{"float8_e4m3fnuz", 1},
	{"uint16", 2},
	{"uint32", 4},
	{"uint64", 8},
	{"uint1", 1},
	{"uint2", 1},
	{"uint3", 1},
	{"uint4", 1},
	{"uint5", 1},
	{"uint6", 1},
	{"uint7", 1},
	{"int1", 1},
	{"int2", 1},
	{"int3", 1},
	{"int4", 1},
	{"int5", 1},
	{"int6", 1},
	{"int7", 1},
	{"float8_e8m0fnu", 1},
	{"float4_e2m1fn_x2", 1},
	{"bcomplex32", 4},
	{"float8_e5m3fnu", 1},
};

enum torch_part torch_part_of(const struct cxx_class *class)
{
	if (g_str_equal(class->root_name, "N3c1010TensorImplE"))
		return TORCH_TENSOR;
	if (g_str_equal(class->root_name, "N3c1011StorageImplE"))
		return TORCH_STORAGE;
	if (g_str_equal(class->root_name, "N3c1021AutogradMetaInterfaceE"))
		return TORCH_META;
	if (g_str_equal(class->name, "N5torch8autograd14AccumulateGradE"))
		return TORCH_LEAF_NODE;
	/* A node that has been destroyed is left with the vtable of the base class. */
	if (g_str_equal(class->root_name, "N5torch8autograd4NodeE") &&
	    !g_str_equal(class->name, class->root_name))
		return TORCH_NODE;
	return TORCH_NONE;
}

bool torch_is_tensor_type(const char *name)
{
	return g_str_equal(name, "torch._C.TensorBase") ||
	       g_str_equal(name, "torch._C._TensorBase");
}

static bool is_pointer(u64 word)
{
	return word >= 64 * KIB && word < USER_ADDRESS_END && word % WORD_BYTES == 0;
}

/*
 * Until PyTorch 2.9, the Python object has a flag before its TensorImpl pointer, with padding that
 * may hold anything. The flag is set while the TensorImpl owns the Python object, and not the
 * reverse. From 2.10 the TensorImpl pointer comes first, followed by a pointer to its hooks.
 */
u64 torch_tensor_of_object(const struct remote *from, const struct cpython_layout *layout,
			   u64 object)
{
	u64 words[4];

	if (!remote_read(from, object + cpython_offset(layout, 0), words, sizeof(words)))
		return 0;
	bool has_flag = !is_pointer(words[2]) ||
			(is_pointer(words[3]) && cxx_class_has(from, words[3], "Tensor"));

	if (!has_flag)
		return words[2];
	return (u8)words[2] ? 0 : words[3];
}

u32 torch_reference_count(const struct remote *from, u64 address)
{
	u32 count;

	return remote_read(from, address + WORD_BYTES, &count, sizeof(count)) ? count : 0;
}

/* The strong and weak reference counts take two words in old releases, and one in newer ones. */
static u32 first_member_word(const u64 *words)
{
	return words[2] && words[2] < 64 * KIB ? 3 : 2;
}

struct torch_links torch_read_links(const struct remote *from, u64 tensor)
{
	u64 words[9];

	if (!remote_read(from, tensor, words, sizeof(words)))
		return (struct torch_links){0};
	u32 at = first_member_word(words);

	struct torch_links links = {.storage = words[at], .meta = words[at + 1]};

	/* The pointer to the Python object may have a flag in its lowest bit. */
	for (u32 i = 0; i < G_N_ELEMENTS(links.others); i++)
		links.others[i] = words[at + 2 + i] & ~1ULL;
	return links;
}

/*
 * AutogradMeta starts with a name. The name takes one word in libstdc++'s old ABI. Otherwise it
 * takes four, and the first points into the string itself while it is empty. The pointer to a node
 * takes one word or two.
 */
struct torch_history torch_read_history(const struct remote *from, u64 meta)
{
	u64 words[9];

	if (!remote_read(from, meta, words, sizeof(words)))
		return (struct torch_history){0};
	const u64 *members = &words[words[1] == meta + 3 * WORD_BYTES ? 5 : 2];

	return (struct torch_history){members[0], members[1], {members[2], members[3]}};
}

static bool read_shape_at(const struct remote *from, const u64 *words, struct array_shape *out)
{
	u64 sizes[MAX_DIMENSIONS], count = words[0], elements = 1;
	u16 type = words[TYPE_WORD];

	if (count > MAX_DIMENSIONS || type >= G_N_ELEMENTS(element_types))
		return false;
	if (count <= INLINE_DIMENSIONS)
		memcpy(sizes, &words[1], count * sizeof(*sizes));
	else if (!remote_read(from, words[1], sizes, count * sizeof(*sizes)))
		return false;
	for (u32 i = 0; i < count; i++)
		elements *= sizes[i];
	if (elements != words[ELEMENTS_WORD])
		return false;
	*out = (struct array_shape){.bytes = elements * element_types[type].bytes,
				    .dimension_count = count};
	g_strlcpy(out->element, element_types[type].name, sizeof(out->element));
	memcpy(out->dimensions, sizes, MIN(count, MAX_SHAPE_DIMENSIONS) * sizeof(*sizes));
	return true;
}

bool torch_read_shape(const struct remote *from, u64 tensor, struct array_shape *out)
{
	u64 words[TENSOR_BYTES / WORD_BYTES];

	if (!remote_read(from, tensor, words, sizeof(words)))
		return false;
	u32 storage = first_member_word(words);

	/*
	 * Search backwards for a nonzero count first, because the words before the count are often
	 * zero and would look like a scalar's count.
	 */
	for (u32 at = storage + LAST_SIZES_WORD; at >= storage + FIRST_SIZES_WORD; at--)
		if (words[at] && read_shape_at(from, &words[at], out))
			return true;
	for (u32 at = storage + FIRST_SIZES_WORD; at <= storage + LAST_SIZES_WORD; at++)
		if (read_shape_at(from, &words[at], out))
			return true;
	return false;
}

/* A StorageImpl has a data pointer, a deleter and its context, the device, and the size. */
bool torch_read_storage(const struct remote *from, u64 storage, struct torch_storage *out)
{
	u64 words[8];

	if (!remote_read(from, storage, words, sizeof(words)))
		return false;
	const u64 *members = &words[first_member_word(words)];
	u8 device = members[3], ordinal = members[3] >> 8;

	*out = (struct torch_storage){members[0], members[4], members[2],
				      device == DEVICE_CUDA ? ordinal : -1};
	return out->data && out->size_bytes && out->size_bytes < MAX_CACHE_BYTES &&
	       (device == DEVICE_CPU || device == DEVICE_CUDA);
}
