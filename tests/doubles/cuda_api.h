/*
 * The part of the CUDA driver's API that the doubles and workloads use, under the exported names.
 * With NVIDIA's cuda.h on the include path, the types are NVIDIA's and the compiler checks each
 * prototype here against theirs.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#if __has_include(<cuda.h>) && !defined(WITHOUT_CUDA_H)
#define __CUDA_API_VERSION_INTERNAL /* declares every version of each function */
#include <cuda.h>
#else
#include "cuda_types.h"
#endif

#if !defined(CUDA_VERSION) || CUDA_VERSION < 12050
typedef struct context_parameters CUctxCreateParams;
#endif
#if !defined(CUDA_VERSION) || CUDA_VERSION < 12030
typedef struct edge_data CUgraphEdgeData;
#endif

typedef CUmemGenericAllocationHandle CUhandle;

#define CUDA_FUNCTIONS(F)                                                                          \
	F(cuInit, unsigned)                                                                        \
	F(cuDeviceGetCount, int *)                                                                 \
	F(cuMemGetInfo_v2, size_t *, size_t *)                                                     \
	F(cuGetProcAddress_v2, const char *, void **, int, uint64_t,                               \
	  CUdriverProcAddressQueryResult *)                                                        \
	F(cuMemAlloc_v2, CUdeviceptr *, size_t)                                                    \
	F(cuMemAllocManaged, CUdeviceptr *, size_t, unsigned)                                      \
	F(cuMemAllocPitch_v2, CUdeviceptr *, size_t *, size_t, size_t, unsigned)                   \
	F(cuMemFree_v2, CUdeviceptr)                                                               \
	F(cuMemAllocAsync, CUdeviceptr *, size_t, CUstream)                                        \
	F(cuMemAllocAsync_ptsz, CUdeviceptr *, size_t, CUstream)                                   \
	F(cuMemAllocFromPoolAsync, CUdeviceptr *, size_t, CUmemoryPool, CUstream)                  \
	F(cuMemAllocFromPoolAsync_ptsz, CUdeviceptr *, size_t, CUmemoryPool, CUstream)             \
	F(cuMemFreeAsync, CUdeviceptr, CUstream)                                                   \
	F(cuMemFreeAsync_ptsz, CUdeviceptr, CUstream)                                              \
	F(cuMemAddressReserve, CUdeviceptr *, size_t, size_t, CUdeviceptr, unsigned long long)     \
	F(cuMemAddressFree, CUdeviceptr, size_t)                                                   \
	F(cuMemCreate, CUhandle *, size_t, const CUmemAllocationProp *, unsigned long long)        \
	F(cuMemRetainAllocationHandle, CUhandle *, void *)                                         \
	F(cuMemRelease, CUhandle)                                                                  \
	F(cuMemMap, CUdeviceptr, size_t, size_t, CUhandle, unsigned long long)                     \
	F(cuMemUnmap, CUdeviceptr, size_t)                                                         \
	F(cuMemHostAlloc, void **, size_t, unsigned)                                               \
	F(cuMemAllocHost_v2, void **, size_t)                                                      \
	F(cuMemHostRegister, void *, size_t, unsigned)                                             \
	F(cuMemHostRegister_v2, void *, size_t, unsigned)                                          \
	F(cuMemFreeHost, void *)                                                                   \
	F(cuMemHostUnregister, void *)                                                             \
	F(cuArrayCreate_v2, CUarray *, const CUDA_ARRAY_DESCRIPTOR_v2 *)                           \
	F(cuArray3DCreate_v2, CUarray *, const CUDA_ARRAY3D_DESCRIPTOR_v2 *)                       \
	F(cuMipmappedArrayCreate, CUmipmappedArray *, const CUDA_ARRAY3D_DESCRIPTOR_v2 *,          \
	  unsigned)                                                                                \
	F(cuArrayDestroy, CUarray)                                                                 \
	F(cuMipmappedArrayDestroy, CUmipmappedArray)                                               \
	F(cuMemPoolCreate, CUmemoryPool *, const CUmemPoolProps *)                                 \
	F(cuDeviceGetDefaultMemPool, CUmemoryPool *, CUdevice)                                     \
	F(cuDeviceGetMemPool, CUmemoryPool *, CUdevice)                                            \
	F(cuMemGetDefaultMemPool, CUmemoryPool *, CUmemLocation *, CUmemAllocationType)            \
	F(cuMemGetMemPool, CUmemoryPool *, CUmemLocation *, CUmemAllocationType)                   \
	F(cuMemPoolDestroy, CUmemoryPool)                                                          \
	F(cuStreamCreate, CUstream *, unsigned)                                                    \
	F(cuStreamBeginCapture, CUstream)                                                          \
	F(cuStreamBeginCapture_ptsz, CUstream)                                                     \
	F(cuStreamBeginCapture_v2, CUstream, CUstreamCaptureMode)                                  \
	F(cuStreamBeginCapture_v2_ptsz, CUstream, CUstreamCaptureMode)                             \
	F(cuStreamBeginCaptureToGraph, CUstream, CUgraph, const CUgraphNode *,                     \
	  const CUgraphEdgeData *, size_t, CUstreamCaptureMode)                                    \
	F(cuStreamBeginCaptureToGraph_ptsz, CUstream, CUgraph, const CUgraphNode *,                \
	  const CUgraphEdgeData *, size_t, CUstreamCaptureMode)                                    \
	F(cuStreamEndCapture, CUstream, CUgraph *)                                                 \
	F(cuStreamEndCapture_ptsz, CUstream, CUgraph *)                                            \
	F(cuCtxCreate_v2, CUcontext *, unsigned, CUdevice)                                         \
	F(cuCtxCreate_v3, CUcontext *, CUexecAffinityParam *, int, unsigned, CUdevice)             \
	F(cuCtxCreate_v4, CUcontext *, CUctxCreateParams *, unsigned, CUdevice)                    \
	F(cuCtxDestroy_v2, CUcontext)                                                              \
	F(cuCtxSetCurrent, CUcontext)                                                              \
	F(cuCtxPushCurrent_v2, CUcontext)                                                          \
	F(cuCtxPopCurrent_v2, CUcontext *)                                                         \
	F(cuDevicePrimaryCtxRetain, CUcontext *, CUdevice)                                         \
	F(cuDevicePrimaryCtxRelease, CUdevice)                                                     \
	F(cuDevicePrimaryCtxRelease_v2, CUdevice)                                                  \
	F(cuDevicePrimaryCtxReset, CUdevice)                                                       \
	F(cuDevicePrimaryCtxReset_v2, CUdevice)

#define CUDA_PROTOTYPE(name, ...) CUresult name(__VA_ARGS__);
CUDA_FUNCTIONS(CUDA_PROTOTYPE)
