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

static void keep(tsl::BFCAllocator &bfc, size_t mebibytes)
{
	bfc.AllocateRaw(256, mebibytes << 20); // ALLOCATES
}

/* As cuDNN's autotuner asks: it can do without. */
static void ask_for_scratch(tsl::BFCAllocator &bfc, size_t mebibytes)
{
	tsl::AllocationAttributes optional;

	optional.retry_on_failure = false;
	bfc.AllocateRaw(256, mebibytes << 20, optional);
}

/* 2,000 activations a step, and one result that is kept. The 100th step asks for too much. */
static void train(tsl::BFCAllocator &bfc, size_t mebibytes)
{
	for (int step = 0;; step++, usleep(50 * 1000)) {
		std::vector<void *> activations;

		for (int i = 0; i < 2000; i++)
			activations.push_back(bfc.AllocateRaw(256, i % 2 ? 1 << 20 : 1 << 16));
		keep(bfc, mebibytes);
		for (void *activation : activations)
			bfc.DeallocateRaw(activation);
		if (step == 100)
			bfc.AllocateRaw(256, 1ULL << 39);
	}
}

/* Each line of input is a command and a size in MiB. */
int main()
{
	tsl::BFCAllocator::Options options;
	CUcontext context = nullptr;

	options.allow_retry_on_failure = false;
	tsl::BFCAllocator bfc(std::make_unique<DeviceMemory>(), 1ULL << 40, "GPU_1_bfc", options);

	cuDevicePrimaryCtxRetain(&context, 1);
	cuCtxSetCurrent(context);
	std::cout << "ready " << getpid() << std::endl;
	size_t mebibytes = 0;

	for (std::string command; std::cin >> command >> mebibytes;) {
		(command == "keep"    ? keep
		 : command == "train" ? train
				      : ask_for_scratch)(bfc, mebibytes);
		std::cout << "done " << bfc.GetStats()->bytes_in_use << ' '
			  << *bfc.GetStats()->pool_bytes << std::endl;
	}
}
#endif
