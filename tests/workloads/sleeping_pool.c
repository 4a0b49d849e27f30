/*
 * A pluggable allocator for a PyTorch memory pool, of the kind that an inference server uses to
 * sleep: it gives the GPU's memory back while PyTorch's tensors keep their addresses.
 */
#include "../doubles/cuda_api.h"

#define MAX_SEGMENTS 64

static struct segment {
	CUdeviceptr start;
	size_t size;
	int device;
	CUhandle handle;
} segments[MAX_SEGMENTS];
static int count;

static void back(struct segment *segment)
{
	CUmemAllocationProp properties = {
		.type = CU_MEM_ALLOCATION_TYPE_PINNED,
		.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = segment->device},
	};

	cuMemCreate(&segment->handle, segment->size, &properties, 0);
	cuMemMap(segment->start, segment->size, 0, segment->handle, 0);
}

void *pool_allocate(size_t size, int device, void *stream)
{
	struct segment *segment = &segments[count++];

	*segment = (struct segment){.size = size, .device = device};
	cuMemAddressReserve(&segment->start, size, 0, 0, 0);
	back(segment);
	return (void *)segment->start;
}

/* The pool lives as long as the program. */
void pool_free(void *start, size_t size, int device, void *stream)
{
}

void pool_sleep(void)
{
	for (int i = 0; i < count; i++) {
		cuMemUnmap(segments[i].start, segments[i].size);
		cuMemRelease(segments[i].handle);
	}
}

void pool_wake(void)
{
	for (int i = 0; i < count; i++)
		back(&segments[i]);
}
