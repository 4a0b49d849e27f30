/* C entry points into PyTorch's real CUDA caching allocator, for the double of the torch module. */
#if __has_include(<c10/cuda/CUDACachingAllocator.h>) /* the linter runs without libtorch */
#include <c10/cuda/CUDACachingAllocator.h>

/* libtorch_cuda sets this, and no header declares it. */
namespace c10::cuda::_internal
{
void setHasPrimaryContext(bool (*has)(DeviceIndex));
}

namespace allocator = c10::cuda::CUDACachingAllocator;

extern "C" {

int start()
{
	c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex) { return true; });
	allocator::init(c10::cuda::device_count());
	return c10::cuda::device_count();
}

/* Returns NULL if the allocator throws its OOM exception. */
void *allocate(int device, size_t size)
{
	c10::cuda::set_device(device);
	try {
		return allocator::raw_alloc(size);
	} catch (const c10::OutOfMemoryError &) {
		return nullptr;
	}
}

void release(void *block)
{
	allocator::raw_delete(block);
}

void empty_cache()
{
	allocator::emptyCache();
}

int64_t allocated_bytes(int device)
{
	return allocator::getDeviceStats(device).allocated_bytes[0].current;
}

int64_t reserved_bytes(int device)
{
	return allocator::getDeviceStats(device).reserved_bytes[0].current;
}
}
#endif
