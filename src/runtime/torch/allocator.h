/*
 * Reads PyTorch's CUDA caching allocator, 2.1 and later, from another process. Its members move
 * between releases, so each member is found by checking the invariants that it must satisfy. No
 * table of versions is needed.
 */
#pragma once

#include "base/remote_memory.h"
#include "binary/elf_file.h"
#include "model/gpu_cache.h"

/* The allocator of one device. */
struct torch_device {
	u32 ordinal;
	u64 address, statistics_address;
};

/*
 * Returns the address of the process's pointer to its allocator, or 0 if `elf` does not define it.
 * `start` is the address at which `file_offset` of `elf` is mapped.
 */
u64 torch_symbol_address(struct elf_file *elf, u64 start, u64 file_offset);
/* Whether the process uses the cudaMallocAsync backend, which keeps no blocks of its own. */
bool torch_is_async(const struct remote *from, u64 symbol_address);
/*
 * Returns a new array of struct torch_device: the devices on which the allocator has ever reserved
 * memory. It is empty for a build whose layout we do not recognise.
 */
GArray *torch_find_devices(const struct remote *from, u64 symbol_address);

/* Returns false if the counters are inconsistent, as when they are read during an update. */
bool torch_read_counters(const struct remote *from, const struct torch_device *device,
			 struct cache_counters *out);
/*
 * Adds the allocator's blocks to `out`, which must be open. Returns false if they do not add up to
 * the counters.
 */
bool torch_list_blocks(const struct remote *from, const struct torch_device *device,
		       struct cache_listing *out);
