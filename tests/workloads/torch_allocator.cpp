/* Fills the caching allocator of any libtorch on two devices, prints its own snapshot, and waits.
 */
#if __has_include(<c10/cuda/CUDACachingAllocator.h>) /* the linter runs without libtorch */
#include <c10/cuda/CUDACachingAllocator.h>
#include <iostream>
#include <random>
#include <unistd.h>

namespace allocator = c10::cuda::CUDACachingAllocator;

/* libtorch_cuda sets this, and no header declares it. */
namespace c10::cuda::_internal
{
void setHasPrimaryContext(bool (*has)(DeviceIndex));
}

static void fill(int device)
{
	std::mt19937 random(device);
	std::vector<void *> blocks;

	c10::cuda::set_device(device);
	for (int i = 0; i < 300; i++)
		blocks.push_back(allocator::raw_alloc(1 + random() % (1024 << random() % 16)));
	for (void *block : blocks)
		if (random() % 2)
			allocator::raw_delete(block);
}

int main()
{
	c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex) { return true; });
	allocator::init(c10::cuda::device_count());
	fill(0);
	allocator::emptyCache();
	fill(1);
	std::cout << "ready " << getpid() << "\nsegments";
	for (const auto &segment : allocator::snapshot().segments)
		std::cout << ' ' << int(segment.device) << ',' << segment.address << ','
			  << segment.total_size << ',' << segment.allocated_size << ','
			  << segment.active_size << ',' << segment.blocks.size() << ','
			  << segment.is_expandable;
	std::cout << std::endl;
	pause();
}
#endif
