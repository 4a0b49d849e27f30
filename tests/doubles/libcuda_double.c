/*
 * A test double of libcuda. It keeps books and hands out addresses, with no GPU behind them.
 * Like the real one it nests some calls, and leaves rubbish in the output of a call that fails.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cuda_api.h"
#include "double_machine.h"

#define HOST (-1)
#define MAX_RECORDS 16384
#define MAX_STACKED 16
#define RUBBISH 0xdead0000
#define PITCH_ALIGNMENT 512
#define DEVICE_PAGE_BYTES (2 << 20)
#define SPACE_BYTES (4 * DOUBLE_DEVICES * DOUBLE_DEVICE_BYTES)

struct context {
	int ordinal, retains;
};

/* A block, or a mapping of a block from cuMemCreate. */
struct record {
	uintptr_t address;
	size_t size;
	int ordinal, references;
	const struct context *owner;
	struct record *mapped;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct record records[MAX_RECORDS];
static struct context primaries[DOUBLE_DEVICES];
static int default_pools[DOUBLE_DEVICES] = {0, 1, 2, 3, 4, 5, 6, 7};
static long long used_bytes[DOUBLE_DEVICES];
static __thread struct context *stack[MAX_STACKED];
static __thread int depth;

#define for_each_record(each)                                                                      \
	for (struct record *each = records; each < records + MAX_RECORDS; each++)

static int shown[DOUBLE_DEVICES], shown_count;

/* The GPUs within reach, in the order in which CUDA counts them. */
static int list_reachable(int reachable[10])
{
	const char *order = getenv("CUDA_DEVICE_ORDER"), *reach = double_reach();
	int fastest = order && !strcmp(order, "PCI_BUS_ID") ? -1 : double_fastest(), count = 0;

	if (fastest >= 0 && strchr(reach, '0' + fastest))
		reachable[count++] = fastest;
	for (; *reach && count < 10; reach++)
		if (*reach - '0' != fastest)
			reachable[count++] = *reach - '0';
	return count;
}

/* An entry is an index, or a UUID, which ends with its device's number. */
static void show_devices(void)
{
	const char *entry = getenv("CUDA_VISIBLE_DEVICES") ?: "0,1,2,3,4,5,6,7";
	int reachable[10], count = list_reachable(reachable);

	while (*entry && shown_count < DOUBLE_DEVICES) {
		size_t length = strcspn(entry, ",");
		int digit = length ? entry[length - 1] - '0' : -1;

		if (digit < 0 || digit >= (length == 1 ? count : 10))
			return;
		shown[shown_count] = length == 1 ? reachable[digit] : digit;
		double_open_node(shown[shown_count++]);
		entry += length + (entry[length] == ',');
	}
}

/* The machine's number for an ordinal, or -1. The variables are read once, at the first call. */
static int device_of(int ordinal)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, show_devices);
	return ordinal >= 0 && ordinal < shown_count ? shown[ordinal] : -1;
}

/* Call with the lock held. The text has a fixed length, so that a reader sees all of one write. */
static void charge(int ordinal, long long bytes)
{
	const char *folder = getenv(DOUBLE_STATE_VARIABLE);
	char path[4096], text[32 * DOUBLE_DEVICES];
	int length = 0;

	if (ordinal == HOST)
		return;
	used_bytes[ordinal] += bytes;
	if (!folder)
		return;
	for (int i = 0; i < DOUBLE_DEVICES && device_of(i) >= 0; i++)
		length += sprintf(text + length, "%d %20lld\n", device_of(i), used_bytes[i]);
	snprintf(path, sizeof(path), "%s/%d", folder, getpid());
	int fd = open(path, O_WRONLY | O_CREAT, 0644);

	if (fd < 0 || write(fd, text, length) != length)
		abort();
	close(fd);
}

static struct record *find(uintptr_t address)
{
	for_each_record(record) if (record->address == address) return record;
	return NULL;
}

static uintptr_t map(size_t size, int protection, int flags)
{
	void *start = mmap(NULL, size, protection, flags | MAP_ANONYMOUS, -1, 0);

	return start == MAP_FAILED ? 0 : (uintptr_t)start;
}

static uintptr_t reserve(size_t size)
{
	return map(size, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE);
}

/* The addresses of device blocks. Like the real driver it hands out the lowest that are free. */
static struct {
	uintptr_t start;
	int count;
	struct range {
		uintptr_t start, end;
	} taken[MAX_RECORDS]; /* in order */
} space;

static uintptr_t take_addresses(size_t size)
{
	size_t alignment = size < DEVICE_PAGE_BYTES ? PITCH_ALIGNMENT : DEVICE_PAGE_BYTES;
	int i = 0;

	space.start = space.start ?: reserve(SPACE_BYTES);
	uintptr_t start = (space.start + alignment - 1) & -alignment;

	for (; i < space.count && start + size > space.taken[i].start; i++)
		start = (space.taken[i].end + alignment - 1) & -alignment;
	if (!size || !space.start || start + size > space.start + SPACE_BYTES)
		return 0;
	memmove(&space.taken[i + 1], &space.taken[i], (space.count++ - i) * sizeof(*space.taken));
	space.taken[i] = (struct range){start, start + size};
	return start;
}

static void return_addresses(uintptr_t start, size_t size)
{
	for (int i = 0; i < space.count; i++) {
		if (space.taken[i].start != start)
			continue;
		memmove(&space.taken[i], &space.taken[i + 1],
			(--space.count - i) * sizeof(*space.taken));
		return;
	}
	munmap((void *)start, size);
}

/* Real pinned memory is a shared mapping of /dev/zero, and is resident from the start. */
static uintptr_t pin(size_t size)
{
	return map(size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE);
}

static CUresult allocate(void *out, size_t size, int ordinal, const struct context *owner)
{
	uintptr_t address = 0;

	pthread_mutex_lock(&lock);
	if (size <= (size_t)(DOUBLE_DEVICE_BYTES - (ordinal == HOST ? 0 : used_bytes[ordinal])))
		address = ordinal == HOST ? pin(size) : take_addresses(size);
	if (address) {
		*find(0) = (struct record){address, size, ordinal, 1, owner, NULL};
		charge(ordinal, size);
	}
	pthread_mutex_unlock(&lock);
	*(uintptr_t *)out = address ? address : RUBBISH;
	return address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static void unreference(struct record *block)
{
	if (--block->references)
		return;
	return_addresses(block->address, block->size);
	charge(block->ordinal, -block->size);
	*block = (struct record){0};
}

static CUresult release(uintptr_t address)
{
	pthread_mutex_lock(&lock);
	struct record *block = address ? find(address) : NULL;

	if (block)
		unreference(block);
	pthread_mutex_unlock(&lock);
	return block || !address ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static struct context *current(void)
{
	return depth ? stack[depth - 1] : NULL;
}

static CUresult allocate_in_context(void *out, size_t size)
{
	return current() ? allocate(out, size, current()->ordinal, current())
			 : CUDA_ERROR_INVALID_CONTEXT;
}

static int ordinal_at(const CUmemLocation *location)
{
	return location->type == CU_MEM_LOCATION_TYPE_DEVICE ? location->id : HOST;
}

static void start_context(const struct context *context)
{
	pthread_mutex_lock(&lock);
	charge(context->ordinal, DOUBLE_CONTEXT_BYTES);
	pthread_mutex_unlock(&lock);
}

static CUresult clear_context(const struct context *context, long long overhead_bytes)
{
	pthread_mutex_lock(&lock);
	for_each_record(block) if (block->owner == context) unreference(block);
	charge(context->ordinal, -overhead_bytes);
	pthread_mutex_unlock(&lock);
	return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
	device_of(0);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
	for (*count = 0; device_of(*count) >= 0;)
		++*count;
	return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total)
{
	*total = DOUBLE_DEVICE_BYTES;
	*available = *total - (current() ? used_bytes[current()->ordinal] : 0);
	return CUDA_SUCCESS;
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
			     CUdriverProcAddressQueryResult *status)
{
	void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
	char newer[128];

	snprintf(newer, sizeof(newer), "%s_v2", name);
	*function = dlsym(self, newer) ? dlsym(self, newer) : dlsym(self, name);
	return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuMemAlloc_v2(CUdeviceptr *out, size_t size)
{
	return allocate_in_context(out, size);
}

/* Its pages start out on no device, so NVML does not count them. */
CUresult cuMemAllocManaged(CUdeviceptr *out, size_t size, unsigned flags)
{
	CUresult result = cuMemAlloc_v2(out, size);

	pthread_mutex_lock(&lock);
	if (!result) {
		charge(current()->ordinal, -size);
		find(*out)->ordinal = HOST;
	}
	pthread_mutex_unlock(&lock);
	return result;
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *out, size_t *pitch, size_t width, size_t height,
			    unsigned element_size)
{
	size_t rounded = (width + PITCH_ALIGNMENT - 1) / PITCH_ALIGNMENT * PITCH_ALIGNMENT;
	CUresult result = cuMemAlloc_v2(out, rounded * height);

	*pitch = result ? RUBBISH : rounded;
	return result;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *out, size_t size, CUmemoryPool pool, CUstream stream)
{
	return allocate(out, size, *(int *)pool, NULL);
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *out, size_t size, CUmemoryPool pool,
				      CUstream stream)
{
	return cuMemAllocFromPoolAsync(out, size, pool, stream);
}

CUresult cuMemAllocAsync(CUdeviceptr *out, size_t size, CUstream stream)
{
	return current() ? allocate(out, size, current()->ordinal, NULL)
			 : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuMemAllocAsync_ptsz(CUdeviceptr *out, size_t size, CUstream stream)
{
	return cuMemAllocAsync(out, size, stream);
}

CUresult cuMemAddressReserve(CUdeviceptr *out, size_t size, size_t alignment, CUdeviceptr hint,
			     unsigned long long flags)
{
	*out = reserve(size);
	return *out ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAddressFree(CUdeviceptr start, size_t size)
{
	return munmap((void *)start, size) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemCreate(CUhandle *out, size_t size, const CUmemAllocationProp *properties,
		     unsigned long long flags)
{
	return allocate(out, size, ordinal_at(&properties->location), NULL);
}

CUresult cuMemMap(CUdeviceptr start, size_t size, size_t offset, CUhandle handle,
		  unsigned long long flags)
{
	pthread_mutex_lock(&lock);
	struct record *block = find(handle);
	bool fits = block && offset + size <= block->size && !find(start);

	if (fits) {
		block->references++;
		*find(0) = (struct record){.address = start, .size = size, .mapped = block};
	}
	pthread_mutex_unlock(&lock);
	return fits ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemUnmap(CUdeviceptr start, size_t size)
{
	pthread_mutex_lock(&lock);
	for_each_record(mapping)
	{
		if (!mapping->mapped || mapping->address - start >= size)
			continue;
		unreference(mapping->mapped);
		*mapping = (struct record){0};
	}
	pthread_mutex_unlock(&lock);
	return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUhandle *out, void *address)
{
	*out = 0;
	pthread_mutex_lock(&lock);
	for_each_record(mapping)
	{
		if (!mapping->mapped || (uintptr_t)address - mapping->address >= mapping->size)
			continue;
		mapping->mapped->references++;
		*out = mapping->mapped->address;
	}
	pthread_mutex_unlock(&lock);
	return *out ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostAlloc(void **out, size_t size, unsigned flags)
{
	return allocate(out, size, HOST, current());
}

CUresult cuMemAllocHost_v2(void **out, size_t size)
{
	return cuMemHostAlloc(out, size, 0);
}

CUresult cuMemHostRegister_v2(void *start, size_t size, unsigned flags)
{
	return size > DOUBLE_DEVICE_BYTES ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *start, size_t size, unsigned flags)
{
	return cuMemHostRegister_v2(start, size, flags);
}

/* One byte an element will do: nothing compares the double's own size of an array. */
CUresult cuArrayCreate_v2(CUarray *out, const CUDA_ARRAY_DESCRIPTOR_v2 *shape)
{
	return allocate_in_context(out, shape->Width * shape->Height);
}

CUresult cuArray3DCreate_v2(CUarray *out, const CUDA_ARRAY3D_DESCRIPTOR_v2 *shape)
{
	return allocate_in_context(out, shape->Width * shape->Height * shape->Depth);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *out, const CUDA_ARRAY3D_DESCRIPTOR_v2 *shape,
				unsigned levels)
{
	return cuArray3DCreate_v2((CUarray *)out, shape);
}

#define FREES(name, ...)                                                                           \
	CUresult name(__VA_ARGS__)                                                                 \
	{                                                                                          \
		return release((uintptr_t)block);                                                  \
	}

FREES(cuMemFree_v2, CUdeviceptr block)
FREES(cuMemFreeAsync, CUdeviceptr block, CUstream stream)
FREES(cuMemFreeAsync_ptsz, CUdeviceptr block, CUstream stream)
FREES(cuMemRelease, CUhandle block)
FREES(cuMemFreeHost, void *block)
FREES(cuArrayDestroy, CUarray block)
FREES(cuMipmappedArrayDestroy, CUmipmappedArray block)

/* A pool is the ordinal that it allocates on. */
CUresult cuMemGetDefaultMemPool(CUmemoryPool *out, CUmemLocation *location,
				CUmemAllocationType type)
{
	int *pool = malloc(sizeof(*pool));

	*pool = ordinal_at(location);
	*out = (CUmemoryPool)pool;
	return CUDA_SUCCESS;
}

CUresult cuMemGetMemPool(CUmemoryPool *out, CUmemLocation *location, CUmemAllocationType type)
{
	return cuMemGetDefaultMemPool(out, location, type);
}

CUresult cuMemPoolCreate(CUmemoryPool *out, const CUmemPoolProps *properties)
{
	CUmemLocation location = properties->location;

	return cuMemGetDefaultMemPool(out, &location, properties->allocType);
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *out, CUdevice ordinal)
{
	*out = (CUmemoryPool)&default_pools[ordinal];
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetMemPool(CUmemoryPool *out, CUdevice ordinal)
{
	return cuDeviceGetDefaultMemPool(out, ordinal);
}

CUresult cuStreamCreate(CUstream *out, unsigned flags)
{
	*out = malloc(1);
	return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
	stack[depth++] = (struct context *)context;
	return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *out)
{
	if (out)
		*out = (CUcontext)current();
	depth -= depth > 0;
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	cuCtxPopCurrent_v2(NULL);
	return context ? cuCtxPushCurrent_v2(context) : CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *out, unsigned flags, CUdevice ordinal)
{
	if (device_of(ordinal) < 0)
		return CUDA_ERROR_INVALID_DEVICE;
	struct context *context = calloc(1, sizeof(*context));

	context->ordinal = ordinal;
	start_context(context);
	*out = (CUcontext)context;
	return cuCtxPushCurrent_v2(*out);
}

CUresult cuCtxCreate_v3(CUcontext *out, CUexecAffinityParam *affinities, int count, unsigned flags,
			CUdevice ordinal)
{
	return cuCtxCreate_v2(out, flags, ordinal);
}

CUresult cuCtxCreate_v4(CUcontext *out, CUctxCreateParams *parameters, unsigned flags,
			CUdevice ordinal)
{
	return cuCtxCreate_v2(out, flags, ordinal);
}

CUresult cuCtxDestroy_v2(CUcontext handle)
{
	struct context *context = (struct context *)handle;

	if (context == current())
		cuCtxPopCurrent_v2(NULL);
	clear_context(context, DOUBLE_CONTEXT_BYTES);
	free(context);
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice ordinal)
{
	if (device_of(ordinal) < 0)
		return CUDA_ERROR_INVALID_DEVICE;
	primaries[ordinal].ordinal = ordinal;
	if (!primaries[ordinal].retains++)
		start_context(&primaries[ordinal]);
	*out = (CUcontext)&primaries[ordinal];
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice ordinal)
{
	return --primaries[ordinal].retains
		       ? CUDA_SUCCESS
		       : clear_context(&primaries[ordinal], DOUBLE_CONTEXT_BYTES);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice ordinal)
{
	return cuDevicePrimaryCtxRelease_v2(ordinal);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice ordinal)
{
	return clear_context(&primaries[ordinal], 0);
}

CUresult cuDevicePrimaryCtxReset(CUdevice ordinal)
{
	return cuDevicePrimaryCtxReset_v2(ordinal);
}

#define SUCCEEDS(name, ...)                                                                        \
	CUresult name(__VA_ARGS__)                                                                 \
	{                                                                                          \
		return CUDA_SUCCESS;                                                               \
	}
#define GRAPH_PARAMETERS                                                                           \
	CUstream stream, CUgraph graph, const CUgraphNode *nodes, const CUgraphEdgeData *edges,    \
		size_t count, CUstreamCaptureMode mode

SUCCEEDS(cuMemHostUnregister, void *start)
SUCCEEDS(cuMemPoolDestroy, CUmemoryPool pool)
SUCCEEDS(cuStreamBeginCapture, CUstream stream)
SUCCEEDS(cuStreamBeginCapture_ptsz, CUstream stream)
SUCCEEDS(cuStreamBeginCapture_v2, CUstream stream, CUstreamCaptureMode mode)
SUCCEEDS(cuStreamBeginCapture_v2_ptsz, CUstream stream, CUstreamCaptureMode mode)
SUCCEEDS(cuStreamBeginCaptureToGraph, GRAPH_PARAMETERS)
SUCCEEDS(cuStreamBeginCaptureToGraph_ptsz, GRAPH_PARAMETERS)
SUCCEEDS(cuStreamEndCapture, CUstream stream, CUgraph *graph)
SUCCEEDS(cuStreamEndCapture_ptsz, CUstream stream, CUgraph *graph)
