/* Stands in for cuda.h on a machine without the CUDA toolkit. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
	CUDA_SUCCESS = 0,
	CUDA_ERROR_INVALID_VALUE = 1,
	CUDA_ERROR_OUT_OF_MEMORY = 2,
	CUDA_ERROR_INVALID_DEVICE = 101,
	CUDA_ERROR_INVALID_CONTEXT = 201,
	CUDA_ERROR_NOT_FOUND = 500,
	CU_MEM_LOCATION_TYPE_DEVICE = 1,
	CU_MEM_LOCATION_TYPE_HOST_NUMA = 3,
	CU_MEM_ALLOCATION_TYPE_PINNED = 1,
	CU_MEM_ATTACH_GLOBAL = 1,
	CU_AD_FORMAT_UNSIGNED_INT8 = 0x01,
	CU_AD_FORMAT_HALF = 0x10,
	CU_AD_FORMAT_FLOAT = 0x20,
};

typedef int CUresult, CUdevice, CUmemAllocationType, CUstreamCaptureMode;
typedef int CUdriverProcAddressQueryResult;
typedef unsigned long long CUdeviceptr, CUmemGenericAllocationHandle;
typedef struct opaque *CUcontext, *CUstream, *CUmemoryPool, *CUarray, *CUmipmappedArray;
typedef struct opaque *CUgraph, *CUgraphNode, CUexecAffinityParam;

typedef struct {
	int type, id;
} CUmemLocation;

typedef struct {
	int type, requestedHandleTypes;
	CUmemLocation location;
	uint64_t rest[2];
} CUmemAllocationProp;

typedef struct {
	int allocType, handleTypes;
	CUmemLocation location;
	uint64_t rest[9];
} CUmemPoolProps;

typedef struct {
	size_t Width, Height;
	unsigned Format, NumChannels;
} CUDA_ARRAY_DESCRIPTOR_v2;

typedef struct {
	size_t Width, Height, Depth;
	unsigned Format, NumChannels, Flags;
} CUDA_ARRAY3D_DESCRIPTOR_v2;
