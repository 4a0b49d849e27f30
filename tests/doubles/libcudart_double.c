/*
 * A test double of libcudart 12 or 13, on top of the double of libcuda, under which all of PyTorch
 * runs with no GPU. Memory calls keep books; nothing is computed, and the device reads as zeros.
 * Only the calls that must give an answer are here: null_libraries.sh makes the rest succeed.
 */
#if __has_include(<cuda_runtime_api.h>) /* the linter runs without CUDA's headers */
#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "cuda_api.h"
#include "double_machine.h"

static const struct cudaDeviceProp properties = {
	.name = "Null GPU (a test double)",
	.major = 8,
	.totalGlobalMem = DOUBLE_DEVICE_BYTES,
	.multiProcessorCount = 108,
	.warpSize = 32,
	.maxThreadsPerBlock = 1024,
	.maxThreadsPerMultiProcessor = 2048,
	.maxBlocksPerMultiProcessor = 32,
	.maxThreadsDim = {1024, 1024, 64},
	.maxGridSize = {2147483647, 65535, 65535},
	.regsPerBlock = 65536,
	.regsPerMultiprocessor = 65536,
	.sharedMemPerBlock = 48 << 10,
	.sharedMemPerBlockOptin = 163 << 10,
	.sharedMemPerMultiprocessor = 164 << 10,
	.l2CacheSize = 40 << 20,
	.unifiedAddressing = 1,
};

static CUcontext contexts[DOUBLE_DEVICES];
static __thread int current_device;
static __thread CUcontext bound;
static __thread cudaError_t last_error;

/* The driver's and the runtime's codes agree for the errors that the double returns. */
static cudaError_t bind_context(void)
{
	CUcontext *context = &contexts[current_device];
	int result = *context ? 0 : cuDevicePrimaryCtxRetain(context, current_device);

	if (result || bound == *context)
		return result;
	bound = *context;
	return (int)cuCtxSetCurrent(bound);
}

static cudaError_t remember(cudaError_t error)
{
	last_error = error ?: last_error;
	return error;
}

cudaError_t cudaGetLastError(void)
{
	cudaError_t error = last_error;

	last_error = cudaSuccess;
	return error;
}

#define IN_CONTEXT(call) remember(bind_context() ?: (cudaError_t)(call))
#define ANSWERS(name, value, ...)                                                                  \
	cudaError_t name(__VA_ARGS__)                                                              \
	{                                                                                          \
		*out = value;                                                                      \
		return cudaSuccess;                                                                \
	}

ANSWERS(cudaGetDevice, current_device, int *out)
ANSWERS(cudaGetDeviceProperties, properties, struct cudaDeviceProp *out, int device)
ANSWERS(cudaDriverGetVersion, CUDART_VERSION, int *out)
ANSWERS(cudaRuntimeGetVersion, CUDART_VERSION, int *out)
ANSWERS(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 2, int *out, const void *kernel,
	int threads, size_t shared_bytes, unsigned flags)
ANSWERS(cudaOccupancyMaxActiveBlocksPerMultiprocessor, 2, int *out, const void *kernel, int threads,
	size_t shared_bytes)
/* The caching allocator keeps a pool per stream, so streams must differ. */
ANSWERS(cudaStreamCreateWithPriority, malloc(1), cudaStream_t *out, unsigned flags, int priority)
ANSWERS(cudaEventCreateWithFlags, (cudaEvent_t)1, cudaEvent_t *out, unsigned flags)

/* One graph is captured at a time, and it has no nodes. */
static bool is_capturing;
static cudaStream_t captured_stream;
static unsigned long long captures;

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
	is_capturing = true;
	captured_stream = stream;
	captures++;
	return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
	is_capturing = false;
	*graph = (cudaGraph_t)1;
	return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *out)
{
	*out = is_capturing && stream == captured_stream ? cudaStreamCaptureStatusActive
							 : cudaStreamCaptureStatusNone;
	return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *out,
				     unsigned long long *id, cudaGraph_t *graph,
				     const cudaGraphNode_t **dependencies,
#if CUDART_VERSION >= 13000
				     const cudaGraphEdgeData **edges,
#endif
				     size_t *count)
{
	if (id)
		*id = captures;
	return cudaStreamIsCapturing(stream, out);
}

cudaError_t cudaGetDeviceCount(int *count)
{
	return (int)cuDeviceGetCount(count);
}

cudaError_t cudaSetDevice(int device)
{
	current_device = device;
	return bind_context();
}

cudaError_t cudaDeviceGetAttribute(int *out, enum cudaDeviceAttr attribute, int device)
{
	switch (attribute) {
	case cudaDevAttrComputeCapabilityMajor:
		*out = properties.major;
		break;
	case cudaDevAttrMemoryPoolsSupported:
		*out = 1;
		break;
	case cudaDevAttrMultiProcessorCount:
		*out = properties.multiProcessorCount;
		break;
	case cudaDevAttrMaxGridDimX:
		*out = properties.maxGridSize[0];
		break;
	case cudaDevAttrMaxSharedMemoryPerBlock:
		*out = properties.sharedMemPerBlock;
		break;
	case cudaDevAttrMaxSharedMemoryPerBlockOptin:
		*out = properties.sharedMemPerBlockOptin;
		break;
	case cudaDevAttrMaxThreadsPerBlock:
		*out = properties.maxThreadsPerBlock;
		break;
	case cudaDevAttrMaxThreadsPerMultiProcessor:
		*out = properties.maxThreadsPerMultiProcessor;
		break;
	case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
		*out = properties.sharedMemPerMultiprocessor;
		break;
	case cudaDevAttrWarpSize:
		*out = properties.warpSize;
		break;
	default:
		*out = 0;
	}
	return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
	*least = 0;
	*greatest = -5;
	return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *out, const void *kernel)
{
	*out = (struct cudaFuncAttributes){.maxThreadsPerBlock = properties.maxThreadsPerBlock,
					   .numRegs = 32,
					   .ptxVersion = 10 * properties.major,
					   .binaryVersion = 10 * properties.major};
	return cudaSuccess;
}

/* A thread's first launch gives it a context; without one PyTorch warns in backward(). */
cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
			     size_t shared_bytes, cudaStream_t stream)
{
	return bind_context();
}

/* From CUDA 13 the compiler's launches come here instead. */
cudaError_t __cudaLaunchKernel(void)
{
	return bind_context();
}

cudaError_t cudaMalloc(void **out, size_t size)
{
	return IN_CONTEXT(cuMemAlloc_v2((CUdeviceptr *)out, size));
}

cudaError_t cudaMallocManaged(void **out, size_t size, unsigned flags)
{
	return IN_CONTEXT(cuMemAllocManaged((CUdeviceptr *)out, size, flags));
}

cudaError_t cudaFree(void *block)
{
	return IN_CONTEXT(cuMemFree_v2((CUdeviceptr)block));
}

cudaError_t cudaMallocAsync(void **out, size_t size, cudaStream_t stream)
{
	return IN_CONTEXT(cuMemAllocAsync((CUdeviceptr *)out, size, stream));
}

cudaError_t cudaFreeAsync(void *block, cudaStream_t stream)
{
	return IN_CONTEXT(cuMemFreeAsync((CUdeviceptr)block, stream));
}

cudaError_t cudaHostAlloc(void **out, size_t size, unsigned flags)
{
	return IN_CONTEXT(cuMemHostAlloc(out, size, flags));
}

cudaError_t cudaHostGetDevicePointer(void **out, void *block, unsigned flags)
{
	*out = block;
	return cudaSuccess;
}

/* vLLM looks it up by name, so no stub is made for it. */
cudaError_t cudaDeviceReset(void)
{
	return (int)cuDevicePrimaryCtxReset_v2(current_device);
}

cudaError_t cudaFreeHost(void *block)
{
	return IN_CONTEXT(cuMemFreeHost(block));
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total)
{
	return IN_CONTEXT(cuMemGetInfo_v2(available, total));
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *out, const void *address)
{
	*out = (struct cudaPointerAttributes){.device = current_device};
	cuPointerGetAttribute(&out->type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)address);
	return cudaSuccess;
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind)
{
	if (kind == cudaMemcpyDeviceToHost)
		memset(to, 0, size);
	return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
			    cudaStream_t stream)
{
	return cudaMemcpy(to, from, size, kind);
}

static int succeed(void)
{
	return 0;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
					     unsigned long long flags,
					     enum cudaDriverEntryPointQueryResult *status)
{
	if (cuGetProcAddress_v2(name, function, version, flags, NULL))
		*function = succeed;
	if (status)
		*status = cudaDriverEntryPointSuccess;
	/* PyTorch calls this before it chooses a device, and tests that this makes no context. */
	return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPoint(const char *name, void **function, unsigned long long flags,
				    enum cudaDriverEntryPointQueryResult *status)
{
	return cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, flags, status);
}

const char *cudaGetErrorString(cudaError_t error)
{
	return "an error of the test double of libcudart";
}

const char *cudaGetErrorName(cudaError_t error)
{
	return cudaGetErrorString(error);
}

#endif
