/* The table of supported frameworks. To support another framework, add a row. */
#include "model/frameworks.h"

static const struct hook_row pytorch_on_host[] = {
	{"_ZN3c1025ProfiledCPUMemoryReporter6DeleteEPv", SHAPE_FREE, 1, 0},
	{"_ZN3c1025ProfiledCPUMemoryReporter3NewEPvm", SHAPE_ANNOUNCE, 0, 0},
	{0},
};
static const struct hook_row pytorch_on_device[] = {
	{"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", SHAPE_CACHE_USAGE, 0, 0},
	{"_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE", SHAPE_CACHE_USAGE, 0, 0},
	{0},
};
static const struct hook_row pytorch_on_failure[] = {
	{"_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE", SHAPE_CACHE_OOM, 0, 0},
	{"_ZN3c1027reportOutOfMemoryToProfilerElllNS_6DeviceE", SHAPE_CACHE_OOM, 0, 0},
	{"_ZN3c1016OutOfMemoryErrorC1ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_"
	 "traitsIcESaIcEEE",
	 SHAPE_CACHE_OOM, 1, HOOK_MESSAGE},
	{0},
};
static const struct hook_row bfc_blocks[] = {
	{"_ZN3tsl12BFCAllocator13DeallocateRawEPv", SHAPE_FREE, 1, 0},
	{"_ZN10tensorflow12BFCAllocator13DeallocateRawEPv", SHAPE_FREE, 1, 0},
	{"_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE", SHAPE_ALLOC, 2,
	 HOOK_METHOD},
	{"_ZN10tensorflow12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE", SHAPE_ALLOC,
	 2, HOOK_METHOD},
	{0},
};
/* BFC calls DumpMemoryLog() when an allocation that the program needs has failed. */
static const struct hook_row bfc_on_failure[] = {
	{"_ZN3tsl12BFCAllocator13DumpMemoryLogEm", SHAPE_CACHE_OOM, 1, HOOK_METHOD},
	{"_ZN3tsl12BFCAllocator13DumpMemoryLogEmNS_13AllocationEndE", SHAPE_CACHE_OOM, 1,
	 HOOK_METHOD},
	{"_ZN10tensorflow12BFCAllocator13DumpMemoryLogEm", SHAPE_CACHE_OOM, 1, HOOK_METHOD},
	{0},
};
/* Arrow links mimalloc and jemalloc statically, with or without a symbol prefix. */
static const struct hook_row arrow_buffers[] = {
	{"mi_free", SHAPE_FREE, 0, 0},
	{"mi_malloc_aligned", SHAPE_ALLOC, 0, HOOK_RETURN_SITES},
	{"mi_realloc_aligned", SHAPE_REALLOC, 1, HOOK_RETURN_SITES},
	{"arrow_mi_free", SHAPE_FREE, 0, 0},
	{"arrow_mi_malloc_aligned", SHAPE_ALLOC, 0, HOOK_RETURN_SITES},
	{"arrow_mi_realloc_aligned", SHAPE_REALLOC, 1, HOOK_RETURN_SITES},
	{"je_arrow_sdallocx", SHAPE_FREE, 0, 0},
	{"je_arrow_dallocx", SHAPE_FREE, 0, 0},
	{"je_arrow_mallocx", SHAPE_ALLOC, 0, HOOK_RETURN_SITES},
	{"je_arrow_rallocx", SHAPE_REALLOC, 1, HOOK_RETURN_SITES},
	{0},
};
#define ONNX_ALLOC "_ZN11onnxruntime8BFCArena5AllocEm"
#define ONNX_FREE "_ZN11onnxruntime8BFCArena4FreeEPv"
static const struct hook_row onnx_arena[] = {
	{ONNX_FREE, SHAPE_FREE, 1, 0},
	{ONNX_ALLOC, SHAPE_ALLOC, 1, HOOK_RETURN_SITES},
	{0},
};
/* ONNX Runtime's wheels are stripped, so its functions are found as virtual methods. */
static const struct method_row onnx_methods[] = {
	{ONNX_ALLOC, "N11onnxruntime8BFCArenaE", "N11onnxruntime10IAllocatorE", 0},
	{ONNX_FREE, "N11onnxruntime8BFCArenaE", "N11onnxruntime10IAllocatorE", 1},
	{0},
};

const struct framework_row frameworks[FRAMEWORK_COUNT] = {
	[FRAMEWORK_PYTORCH] =
		{
			.name = "PyTorch",
			.allocator = "pytorch",
			.gpu_library = "libc10_cuda",
			.hook_libraries = {"libc10.", "libc10-"},
			.hooks = {[SOURCE_HOST_TENSORS] = pytorch_on_host,
				  [SOURCE_DEVICE_TENSORS] = pytorch_on_device,
				  [SOURCE_DRIVER] = pytorch_on_failure},
			.cache_libraries = {"libc10_cuda"},
			.cache_marks = {"libc10_cuda", "CUDACachingAllocator"},
			.code_marks = {"libtorch", "libc10", "torch::autograd::"},
			.retrying_library = "libtorch_cuda",
			.failure_type = "_ZTIN3c1016OutOfMemoryErrorE",
			.option_variables = {"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"},
		},
	[FRAMEWORK_BFC] =
		{
			.name = "BFC",
			.allocator = "bfc",
			.hook_libraries = {"libtensorflow_framework", "xla_cuda_plugin",
					   "xla_extension", "libjax_common"},
			.hooks = {[SOURCE_DEVICE_TENSORS] = bfc_blocks,
				  [SOURCE_DRIVER] = bfc_on_failure},
			.cache_libraries = {"libtensorflow", "_pywrap_tensorflow", "xla_", "libxla",
					    "pjrt_"},
			.cache_function = "*BFCAllocator::*",
			.cache_marks = {"BFCAllocator"},
			.code_marks = {"BFCAllocator"},
		},
	[FRAMEWORK_ARROW] = {.name = "Arrow",
			     .hook_libraries = {"libarrow.so"},
			     .hooks = {[SOURCE_HOST_TENSORS] = arrow_buffers},
			     .code_marks = {"libarrow.so"}},
	[FRAMEWORK_ONNX] = {.name = "ONNX Runtime",
			    .hook_libraries = {"libonnxruntime.so", "onnxruntime_pybind11_state"},
			    .hooks = {[SOURCE_HOST_TENSORS] = onnx_arena},
			    .methods = onnx_methods},
	/* Only a census reads its pools. To a watch they are blocks from the driver. */
	[FRAMEWORK_CUPY] = {.name = "CuPy", .allocator = "cupy"},
};

enum framework framework_named(const char *allocator)
{
	for (int i = FRAMEWORK_NONE + 1; i < FRAMEWORK_COUNT; i++)
		if (allocator && g_strcmp0(frameworks[i].allocator, allocator) == 0)
			return i;
	return FRAMEWORK_NONE;
}

bool stack_fills_gpu_cache(const struct stack *stack)
{
	for (int i = 0; i < FRAMEWORK_COUNT; i++)
		if (stack_has_mark(stack, frameworks[i].cache_marks))
			return true;
	return false;
}

bool stack_is_in_framework(const struct stack *stack, enum framework framework)
{
	return stack_has_mark(stack, frameworks[framework].code_marks);
}
