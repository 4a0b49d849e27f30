/* Reads PyArrayObject and PyArray_Descr, which are a part of NumPy's stable interface. */
#include "runtime/numpy/array.h"

#define MAX_DIMENSIONS 64
#define MAX_ARRAY_BYTES (1ULL << 47)
#define FLAGS_CONTIGUOUS 3
#define FLAG_OWNS_DATA 4

/* In both structures, `head` is the last two words of the object header. */
struct array_object {
	u64 head[2], data;
	u32 dimension_count;
	u64 dimensions, strides, base, descriptor;
	u32 flags;
};

struct descriptor_object {
	u64 head[2], scalar_type;
	char kind, letter, byte_order, unused;
	u32 number;
	u32 old_element_bytes, old_alignment; /* in NumPy 2 these are flags; the second is 0 */
	u64 element_bytes;
};

static void name_element(char kind, u64 bytes, struct array_shape *out)
{
	static const struct {
		const char *name;
		char kind;
		bool has_bits;
	} kinds[] = {
		{"bool", 'b', false},    {"int", 'i', true},       {"uint", 'u', true},
		{"float", 'f', true},    {"complex", 'c', true},   {"object", 'O', false},
		{"datetime", 'M', true}, {"timedelta", 'm', true}, {"bytes", 'S', false},
		{"str", 'U', false},     {"str", 'T', false},
	};

	g_strlcpy(out->element, "record", sizeof(out->element));
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		if (kinds[i].kind == kind)
			g_snprintf(out->element, sizeof(out->element), "%s%.0u", kinds[i].name,
				   kinds[i].has_bits ? (u32)bytes * 8 : 0);
}

bool numpy_read_shape(const struct remote *from, const struct cpython_layout *layout,
		      u64 descriptor, u64 dimensions, u64 dimension_count, struct array_shape *out)
{
	struct descriptor_object type;
	u64 sizes[MAX_DIMENSIONS];

	if (dimension_count > MAX_DIMENSIONS ||
	    !remote_read(from, descriptor + cpython_offset(layout, 0), &type, sizeof(type)) ||
	    (dimension_count &&
	     !remote_read(from, dimensions, sizes, dimension_count * sizeof(*sizes))))
		return false;
	u64 element_bytes = type.old_alignment ? type.old_element_bytes : type.element_bytes;

	*out = (struct array_shape){.bytes = element_bytes, .dimension_count = dimension_count};
	name_element(type.kind, element_bytes, out);
	memcpy(out->dimensions, sizes, MIN(dimension_count, MAX_SHAPE_DIMENSIONS) * sizeof(*sizes));
	for (u32 i = 0; i < dimension_count; i++)
		if (!g_uint64_checked_mul(&out->bytes, out->bytes, sizes[i]))
			return false;
	return out->bytes < MAX_ARRAY_BYTES;
}

bool numpy_read_array(const struct remote *from, const struct cpython_layout *layout, u64 object,
		      struct numpy_array *out)
{
	struct array_object array;
	struct array_shape shape;

	if (!remote_read(from, object + cpython_offset(layout, 0), &array, sizeof(array)) ||
	    !numpy_read_shape(from, layout, array.descriptor, array.dimensions,
			      array.dimension_count, &shape))
		return false;
	*out = (struct numpy_array){
		.shape = shape,
		.data = array.data,
		.base = array.base,
		.descriptor = array.descriptor,
		.dimensions = array.dimensions,
		.owns_data = array.flags & FLAG_OWNS_DATA,
		.is_contiguous = array.flags & FLAGS_CONTIGUOUS,
		.has_objects = g_str_equal(shape.element, "object"),
	};
	return true;
}
