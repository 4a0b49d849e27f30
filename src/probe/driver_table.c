/*
 * The table of libcuda functions that we hook. The unsuffixed cuMemAlloc, cuMemFree and similar are
 * left out: they take 32-bit device pointers, and cuda.h has mapped their names to the _v2
 * functions since CUDA 3.2.
 */
#include "probe/driver_table.h"

#define STACK .takes_stack = true
#define THINNED_STACK STACK, .is_thinned = true
#define OUTPUT .outputs = 1
#define TWO_OUTPUTS .outputs = 3
#define STRUCTURE(argument) .structure = ((argument) + 1)
#define SWITCH .switches_context = true
#define HOOK(name, what, arguments, ...)                                                           \
	{                                                                                          \
		.symbol = #name, .operation = DRIVER_##what, .argument_count = arguments,          \
		__VA_ARGS__                                                                        \
	}

const struct driver_hook driver_hooks[] = {
	HOOK(cuMemAlloc_v2, ALLOC, 2, STACK, OUTPUT),
	HOOK(cuMemAllocManaged, ALLOC_MANAGED, 2, STACK, OUTPUT),
	HOOK(cuMemAllocPitch_v2, ALLOC_PITCH, 4, STACK, TWO_OUTPUTS),
	HOOK(cuMemFree_v2, FREE, 1, STACK),

	HOOK(cuMemAllocAsync, ALLOC_ASYNC, 3, THINNED_STACK, OUTPUT),
	HOOK(cuMemAllocAsync_ptsz, ALLOC_ASYNC_PTSZ, 3, THINNED_STACK, OUTPUT),
	HOOK(cuMemAllocFromPoolAsync, ALLOC_FROM_POOL, 4, THINNED_STACK, OUTPUT),
	HOOK(cuMemAllocFromPoolAsync_ptsz, ALLOC_FROM_POOL_PTSZ, 4, THINNED_STACK, OUTPUT),
	HOOK(cuMemFreeAsync, FREE, 1),
	HOOK(cuMemFreeAsync_ptsz, FREE, 1),

	HOOK(cuMemCreate, PHYSICAL_CREATE, 3, STACK, OUTPUT, STRUCTURE(2)),
	HOOK(cuMemRetainAllocationHandle, PHYSICAL_RETAIN, 2, OUTPUT),
	HOOK(cuMemRelease, PHYSICAL_RELEASE, 1),
	HOOK(cuMemMap, MAP, 4),
	HOOK(cuMemUnmap, UNMAP, 2, STACK),

	HOOK(cuMemHostAlloc, HOST_ALLOC, 2, STACK, OUTPUT),
	HOOK(cuMemAllocHost_v2, HOST_ALLOC, 2, STACK, OUTPUT),
	HOOK(cuMemHostRegister, HOST_REGISTER, 2, STACK),
	HOOK(cuMemHostRegister_v2, HOST_REGISTER, 2, STACK),
	HOOK(cuMemFreeHost, FREE, 1),
	HOOK(cuMemHostUnregister, FREE, 1),

	HOOK(cuArrayCreate_v2, ARRAY_CREATE, 2, STACK, OUTPUT, STRUCTURE(1)),
	HOOK(cuArray3DCreate_v2, ARRAY_3D_CREATE, 2, STACK, OUTPUT, STRUCTURE(1)),
	HOOK(cuMipmappedArrayCreate, MIPMAP_CREATE, 3, STACK, OUTPUT, STRUCTURE(1)),
	HOOK(cuArrayDestroy, FREE, 1),
	HOOK(cuMipmappedArrayDestroy, FREE, 1),

	HOOK(cuMemPoolCreate, POOL_CREATE, 2, OUTPUT, STRUCTURE(1)),
	HOOK(cuDeviceGetDefaultMemPool, POOL_OF_DEVICE, 2, OUTPUT),
	HOOK(cuDeviceGetMemPool, POOL_OF_DEVICE, 2, OUTPUT),
	HOOK(cuMemGetDefaultMemPool, POOL_OF_LOCATION, 2, OUTPUT, STRUCTURE(1)),
	HOOK(cuMemGetMemPool, POOL_OF_LOCATION, 2, OUTPUT, STRUCTURE(1)),
	HOOK(cuMemPoolDestroy, POOL_DESTROY, 1),

	HOOK(cuStreamBeginCapture, CAPTURE_BEGIN, 1),
	HOOK(cuStreamBeginCapture_ptsz, CAPTURE_BEGIN, 1),
	HOOK(cuStreamBeginCapture_v2, CAPTURE_BEGIN, 1),
	HOOK(cuStreamBeginCapture_v2_ptsz, CAPTURE_BEGIN, 1),
	HOOK(cuStreamBeginCaptureToGraph, CAPTURE_BEGIN, 1),
	HOOK(cuStreamBeginCaptureToGraph_ptsz, CAPTURE_BEGIN, 1),
	HOOK(cuStreamEndCapture, CAPTURE_END, 1),
	HOOK(cuStreamEndCapture_ptsz, CAPTURE_END, 1),

	HOOK(cuCtxCreate_v2, CONTEXT_CREATE, 3, STACK, OUTPUT),
	HOOK(cuCtxCreate_v3, CONTEXT_CREATE_V3, 5, STACK, OUTPUT),
	HOOK(cuCtxCreate_v4, CONTEXT_CREATE_V4, 4, STACK, OUTPUT),
	HOOK(cuCtxDestroy_v2, CONTEXT_DESTROY, 1, STACK),
	HOOK(cuCtxSetCurrent, CONTEXT_SET, 1, SWITCH),
	HOOK(cuCtxPushCurrent_v2, CONTEXT_PUSH, 1, SWITCH),
	HOOK(cuCtxPopCurrent_v2, CONTEXT_POP, 0, SWITCH),
	HOOK(cuDevicePrimaryCtxRetain, PRIMARY_RETAIN, 2, STACK, OUTPUT),
	HOOK(cuDevicePrimaryCtxRelease, PRIMARY_RELEASE, 1, STACK),
	HOOK(cuDevicePrimaryCtxRelease_v2, PRIMARY_RELEASE, 1, STACK),
	HOOK(cuDevicePrimaryCtxReset, PRIMARY_RESET, 1, STACK),
	HOOK(cuDevicePrimaryCtxReset_v2, PRIMARY_RESET, 1, STACK),
};

const size_t driver_hook_count = G_N_ELEMENTS(driver_hooks);
