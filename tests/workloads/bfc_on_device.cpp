/* TensorFlow's real BFC allocator, named as on a GPU, with regions from the double of libcuda. */
#if __has_include(<xla/tsl/framework/bfc_allocator.h>) /* the linter runs without TensorFlow */
#include <iostream>
#include <unistd.h>
#include <xla/tsl/framework/bfc_allocator.h>

#include "../doubles/cuda_api.h"

struct DeviceMemory : tsl::SubAllocator {
	DeviceMemory() : SubAllocator({}, {})
	{
	}

	void *Alloc(size_t, size_t size, size_t *received) override
	{
		CUdeviceptr region = 0;

		*received = size;
		return cuMemAlloc_v2(&region, size) ? nullptr : reinterpret_cast<void *>(region);
	}

	void Free(void *region, size_t) override
	{
		cuMemFree_v2(reinterpret_cast<CUdeviceptr>(region));
	}

	bool SupportsCoalescing() const override
	{
		return false;
	}
};

/* Each line of input is a size in MiB to allocate and keep. */
int main()
{
	tsl::BFCAllocator::Options options;
	CUcontext context = nullptr;

	options.allow_retry_on_failure = false;
	tsl::BFCAllocator bfc(std::make_unique<DeviceMemory>(), 1ULL << 40, "GPU_1_bfc", options);

	cuDevicePrimaryCtxRetain(&context, 1);
	cuCtxSetCurrent(context);
	std::cout << "ready " << getpid() << std::endl;
	for (size_t mebibytes; std::cin >> mebibytes;) {
		bfc.AllocateRaw(256, mebibytes << 20); // ALLOCATES
		std::cout << "done " << *bfc.GetStats()->pool_bytes << std::endl;
	}
}
#endif
