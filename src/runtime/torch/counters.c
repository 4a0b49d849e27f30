/* Finds PyTorch's allocator for each device by recognising its statistics, and reads them. */
#include "model/snapshot.h"
#include "runtime/cxx/objects.h"
#include "runtime/torch/allocator.h"

/* c10::cuda::CUDACachingAllocator::allocator, which points to the allocator in use. */
#define ALLOCATOR_SYMBOL "_ZN3c104cuda20CUDACachingAllocator9allocatorE"
/*
 * Bytes to read of the allocator. From PyTorch 2.2, its device list follows 22 KiB of locks and
 * tables.
 */
#define ALLOCATOR_BYTES (64 * KIB)
/* Bytes to search for the statistics in a device's allocator. Only a lock comes before them. */
#define STATISTICS_SEARCH_BYTES 1024
/* c10::DeviceIndex is a signed byte. */
#define MAX_TORCH_DEVICES 128
#define MIN_BLOCK_BYTES 512

struct statistic {
	u64 current, peak, increases, decreases;
};

struct by_pool {
	struct statistic all, small, large;
};

/* The start of c10::DeviceStats. What follows it differs between releases. */
struct statistics {
	struct by_pool allocations, segments, active_blocks, split_blocks;
	struct by_pool allocated_bytes, reserved_bytes;
};

/*
 * The later fields of c10::DeviceStats that we use. Newer releases have a hash map between struct
 * statistics and these.
 */
struct later_statistics {
	struct by_pool active_bytes, split_bytes, requested_bytes;
	u64 retries, failures;
};

#define MAX_GAP_WORDS 8

static bool pools_add_up(const struct by_pool *count)
{
	return count->all.current == count->small.current + count->large.current &&
	       count->all.increases == count->small.increases + count->large.increases &&
	       count->all.decreases == count->small.decreases + count->large.decreases &&
	       count->all.current <= count->all.peak && count->all.peak <= MAX_CACHE_BYTES;
}

static bool are_consistent(const struct statistics *statistics)
{
	u64 blocks = statistics->allocations.all.current;
	u64 allocated_bytes = statistics->allocated_bytes.all.current;

	return pools_add_up(&statistics->allocations) && pools_add_up(&statistics->active_blocks) &&
	       pools_add_up(&statistics->allocated_bytes) &&
	       pools_add_up(&statistics->reserved_bytes) &&
	       blocks <= statistics->active_blocks.all.current &&
	       blocks * MIN_BLOCK_BYTES <= allocated_bytes && !blocks == !allocated_bytes &&
	       allocated_bytes <= statistics->reserved_bytes.all.current;
}

static s64 failures_in(const u64 *words, const struct statistics *statistics)
{
	u64 allocated_bytes = statistics->allocated_bytes.all.current;
	struct later_statistics later;

	for (u32 gap = 0; gap <= MAX_GAP_WORDS; gap++) {
		memcpy(&later, &words[gap], sizeof(later));
		if (pools_add_up(&later.active_bytes) && pools_add_up(&later.split_bytes) &&
		    pools_add_up(&later.requested_bytes) &&
		    later.active_bytes.all.current >= allocated_bytes &&
		    later.requested_bytes.all.peak &&
		    later.requested_bytes.all.peak <= later.active_bytes.all.peak &&
		    later.failures <= INT32_MAX)
			return (s64)later.failures;
	}
	return UNKNOWN;
}

bool torch_read_counters(const struct remote *from, const struct torch_device *device,
			 struct cache_counters *out)
{
	struct {
		struct statistics first;
		u64 rest[MAX_GAP_WORDS + sizeof(struct later_statistics) / WORD_BYTES];
	} read;
	u64 stamp = 0;

	if (!remote_read(from, device->statistics_address, &read, sizeof(read)) ||
	    !are_consistent(&read.first))
		return false;
	const struct statistics statistics = read.first;
	const struct statistic *changing[] = {&statistics.allocations.all,
					      &statistics.active_blocks.all,
					      &statistics.reserved_bytes.all};

	for (size_t i = 0; i < G_N_ELEMENTS(changing); i++)
		stamp = hash_mix(
			hash_mix(hash_mix(stamp, changing[i]->current), changing[i]->increases),
			changing[i]->decreases);
	*out = (struct cache_counters){
		.allocated_bytes = (s64)statistics.allocated_bytes.all.current,
		.reserved_bytes = (s64)statistics.reserved_bytes.all.current,
		.peak_bytes = (s64)statistics.allocated_bytes.all.peak,
		.allocations = statistics.allocations.all.increases,
		.handed_out_bytes = statistics.allocated_bytes.all.increases,
		.stamp = stamp,
		.failures = failures_in(read.rest, &statistics),
	};
	return true;
}

/* All zeros would pass the consistency checks, so only a used device can be recognised. */
static bool show_use(const struct statistics *statistics)
{
	const struct statistic *blocks = &statistics->allocations.all;
	u64 peak_bytes = statistics->reserved_bytes.all.peak;

	return peak_bytes && peak_bytes % MIB == 0 && (blocks->peak || blocks->increases);
}

/*
 * If nothing was ever freed, the statistics read one word too early look like those of an allocator
 * that has released everything. So prefer an offset that shows reserved memory.
 */
static bool find_statistics(const struct remote *from, struct torch_device *device)
{
	g_auto(CxxObject) object = cxx_object_read(from, device->address, STATISTICS_SEARCH_BYTES);
	struct statistics statistics;

	for (u32 at = 0; at + sizeof(statistics) / WORD_BYTES <= object.count; at++) {
		memcpy(&statistics, &object.words[at], sizeof(statistics));
		if (!are_consistent(&statistics) || !show_use(&statistics))
			continue;
		bool has_memory = statistics.reserved_bytes.all.current;

		if (has_memory || !device->statistics_address)
			device->statistics_address = device->address + at * WORD_BYTES;
		if (has_memory)
			break;
	}
	return device->statistics_address;
}

u64 torch_symbol_address(struct elf_file *elf, u64 start, u64 file_offset)
{
	struct elf_symbol symbol;
	u64 linked_start;

	if (!elf_file_find_export(elf, ALLOCATOR_SYMBOL, &symbol) ||
	    !elf_file_offset_to_address(elf, file_offset, &linked_start))
		return 0;
	return start - linked_start + symbol.address;
}

static u64 find_allocator(const struct remote *from, u64 symbol_address)
{
	u64 address = 0;

	return remote_read(from, symbol_address, &address, sizeof(address)) ? address : 0;
}

bool torch_is_async(const struct remote *from, u64 symbol_address)
{
	return cxx_class_has(from, find_allocator(from, symbol_address), "CudaMallocAsync");
}

GArray *torch_find_devices(const struct remote *from, u64 symbol_address)
{
	GArray *devices = array_new(struct torch_device);
	u64 address = find_allocator(from, symbol_address), pointers[MAX_TORCH_DEVICES];

	if (!cxx_class_has(from, address, "NativeCachingAllocator"))
		return devices;
	g_auto(CxxObject) allocator = cxx_object_read(from, address, ALLOCATOR_BYTES);

	for (u32 at = 0; at < allocator.count && !devices->len; at++) {
		u64 size_bytes = cxx_vector_bytes_at(&allocator, at);

		if (!size_bytes || size_bytes > sizeof(pointers) ||
		    !remote_read(from, allocator.words[at], pointers, size_bytes))
			continue;
		for (u32 ordinal = 0; ordinal < size_bytes / WORD_BYTES; ordinal++) {
			struct torch_device device = {ordinal, pointers[ordinal], 0};

			if (find_statistics(from, &device))
				g_array_append_val(devices, device);
		}
	}
	return devices;
}
