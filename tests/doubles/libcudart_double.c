/*
 * A test double of libcudart 12, on top of the double of libcuda: just enough for PyTorch's real
 * caching allocator, with and without expandable segments. The real libcudart needs a real driver.
 */
#include <stdlib.h>
#include <string.h>

#include "cuda_api.h"
#include "double_machine.h"

#define NOT_SUPPORTED 801
#define PROPERTIES_BYTES 1032   /* struct cudaDeviceProp */
#define TOTAL_MEMORY_OFFSET 288 /* its totalGlobalMem */

static CUcontext contexts[DOUBLE_DEVICES];
static __thread int current_device;
static __thread CUcontext bound;

static int bind_context(void)
{
	CUcontext *context = &contexts[current_device];
	int result = *context ? 0 : cuDevicePrimaryCtxRetain(context, current_device);

	if (result || bound == *context)
		return result;
	bound = *context;
	return cuCtxSetCurrent(bound);
}

int cudaGetDeviceCount(int *count)
{
	return cuDeviceGetCount(count);
}

int cudaGetDevice(int *device)
{
	*device = current_device;
	return 0;
}

int cudaSetDevice(int device)
{
	current_device = device;
	return bind_context();
}

int cudaMalloc(CUdeviceptr *out, size_t size)
{
	int result = bind_context();

	return result ? result : cuMemAlloc_v2(out, size);
}

int cudaFree(CUdeviceptr block)
{
	return cuMemFree_v2(block);
}

int cudaMemGetInfo(size_t *available, size_t *total)
{
	int result = bind_context();

	return result ? result : cuMemGetInfo_v2(available, total);
}

int cudaGetDeviceProperties_v2(char *properties, int device)
{
	size_t total = DOUBLE_DEVICE_BYTES;

	memset(properties, 0, PROPERTIES_BYTES);
	memcpy(properties + TOTAL_MEMORY_OFFSET, &total, sizeof(total));
	return 0;
}

static int succeed(void)
{
	return 0;
}

/* PyTorch insists on several driver functions whose effect no test looks at. */
int cudaGetDriverEntryPoint(const char *name, void **function, unsigned long long flags,
			    int *status)
{
	bind_context();
	if (cuGetProcAddress_v2(name, function, 0, flags, NULL))
		*function = succeed;
	if (status)
		*status = 0;
	return 0;
}

int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
				     unsigned long long flags, int *status)
{
	return cudaGetDriverEntryPoint(name, function, flags, status);
}

int cudaDriverGetVersion(int *version)
{
	*version = 12090;
	return 0;
}

int cudaStreamIsCapturing(void *stream, int *status)
{
	*status = 0;
	return 0;
}

int cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
	*least = *greatest = 0;
	return 0;
}

const char *cudaGetErrorString(int error)
{
	return "an error of the test double of libcudart";
}

const char *cudaGetErrorName(int error)
{
	return cudaGetErrorString(error);
}

static int refuse(void)
{
	return NOT_SUPPORTED;
}

#define SAME_AS(body, name) int name(void) __attribute__((alias(#body)))

SAME_AS(succeed, cudaDeviceSynchronize);
SAME_AS(succeed, cudaGetLastError);
SAME_AS(succeed, cudaStreamSynchronize);
SAME_AS(succeed, cudaThreadExchangeStreamCaptureMode);
SAME_AS(refuse, cudaDeviceEnablePeerAccess);
SAME_AS(refuse, cudaDeviceGetDefaultMemPool);
SAME_AS(refuse, cudaEventCreateWithFlags);
SAME_AS(refuse, cudaEventDestroy);
SAME_AS(refuse, cudaEventElapsedTime);
SAME_AS(refuse, cudaEventQuery);
SAME_AS(refuse, cudaEventRecord);
SAME_AS(refuse, cudaEventSynchronize);
SAME_AS(refuse, cudaFreeAsync);
SAME_AS(refuse, cudaGraphNodeGetDependencies);
SAME_AS(refuse, cudaIpcCloseMemHandle);
SAME_AS(refuse, cudaIpcGetMemHandle);
SAME_AS(refuse, cudaIpcOpenMemHandle);
SAME_AS(refuse, cudaMallocAsync);
SAME_AS(refuse, cudaMemPoolGetAttribute);
SAME_AS(refuse, cudaMemPoolSetAccess);
SAME_AS(refuse, cudaMemPoolSetAttribute);
SAME_AS(refuse, cudaMemPoolTrimTo);
SAME_AS(refuse, cudaMemcpy);
SAME_AS(refuse, cudaMemcpyAsync);
SAME_AS(refuse, cudaMemcpyPeerAsync);
SAME_AS(refuse, cudaStreamCreateWithPriority);
SAME_AS(refuse, cudaStreamGetCaptureInfo_v2);
SAME_AS(refuse, cudaStreamQuery);
SAME_AS(refuse, cudaStreamWaitEvent);
