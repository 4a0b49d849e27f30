/* Computes the size of a CUDA array from its descriptor. */
#include "collect/cuda/arrays.h"

#include "base/byte_reader.h"
#include "probe/driver_table.h"

#define ARRAY_LAYERED 0x01
#define ARRAY_CUBEMAP 0x04
#define ARRAY_SPARSE 0x40
#define ARRAY_DEFERRED_MAPPING 0x80
#define MAX_LEVELS 64

/* Ranges of CUarray_format. */
static const struct format {
	u8 first, last;
	u8 bits;
	bool per_channel;
} formats[] = {
	{0x01, 0x01, 8, true},   {0x02, 0x02, 16, true},  {0x03, 0x03, 32, true},  /* unsigned */
	{0x08, 0x08, 8, true},   {0x09, 0x09, 16, true},  {0x0a, 0x0a, 32, true},  /* signed */
	{0x10, 0x10, 16, true},  {0x20, 0x20, 32, true},                           /* floating */
	{0xc0, 0xc2, 8, true},   {0xc3, 0xc5, 16, true},                           /* UNORM */
	{0xc6, 0xc8, 8, true},   {0xc9, 0xcb, 16, true},                           /* SNORM */
	{0x91, 0x92, 4, false},  {0x93, 0x96, 8, false},                           /* BC1 to BC3 */
	{0x97, 0x98, 4, false},  {0x99, 0x9e, 8, false},                           /* BC4 to BC7 */
	{0xb0, 0xb0, 12, false}, {0x9f, 0xa1, 24, false},                          /* YUV 4:2:0 */
	{0xa2, 0xa2, 16, false}, {0xa5, 0xa5, 16, false},                          /* 8-bit 4:2:2 */
	{0xb1, 0xb1, 64, false}, {0xb2, 0xb2, 24, false}, {0xb3, 0xb3, 48, false}, /* YUV 4:4:4 */
	{0xb4, 0xb4, 24, false}, {0xb5, 0xb5, 48, false},
};

static double bits_per_element(u32 format, u32 channels)
{
	for (const struct format *known = formats; known < formats + G_N_ELEMENTS(formats); known++)
		if (format >= known->first && format <= known->last)
			return known->bits * (known->per_channel ? (double)channels : 1);
	return 32; /* every other format that CUDA 13 has */
}

u64 gpu_array_bytes(const struct driver_call *call)
{
	struct reader descriptor = reader_of(call->structure, DRIVER_STRUCT_BYTES);
	bool flat = call->operation == DRIVER_ARRAY_CREATE;
	u64 width = reader_uint(&descriptor, 8);
	u64 height = reader_uint(&descriptor, 8);
	u64 depth = flat ? 0 : reader_uint(&descriptor, 8);
	u32 format = reader_uint(&descriptor, 4);
	u32 channels = reader_uint(&descriptor, 4);
	u32 flags = flat ? 0 : reader_uint(&descriptor, 4);
	u32 levels = call->operation == DRIVER_MIPMAP_CREATE ? (u32)call->arguments[2] : 1;
	bool depth_shrinks = !(flags & (ARRAY_LAYERED | ARRAY_CUBEMAP));
	double elements = 0;

	/* Sparse and deferred arrays get their memory from cuMemCreate, where it is counted. */
	if (flags & (ARRAY_SPARSE | ARRAY_DEFERRED_MAPPING))
		return 0;
	for (u32 level = 0; level < CLAMP(levels, 1, MAX_LEVELS); level++) {
		elements += (double)MAX(width, 1) * (double)MAX(height, 1) * (double)MAX(depth, 1);
		if (width <= 1 && height <= 1 && (depth <= 1 || !depth_shrinks))
			break;
		width /= 2;
		height /= 2;
		depth /= depth_shrinks ? 2 : 1;
	}
	return (u64)MIN(elements * bits_per_element(format, channels) / 8, 0x1p63);
}
