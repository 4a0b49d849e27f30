/*
 * PyTorch's caching allocator for CUDA, 2.1 and later, read from outside. Its members move between
 * releases, so each is found by what must hold of it, and no table of versions is kept.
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
 * Where a process keeps the pointer to its allocator, or 0 if `elf` does not define it. The code of
 * `elf` from `file_offset` on is mapped at `start`.
 */
u64 torch_symbol_address(struct elf_file *elf, u64 start, u64 file_offset);
/* Whether the process uses the cudaMallocAsync backend, which keeps no blocks of its own. */
bool torch_is_async(const struct remote *from, u64 symbol_address);
/*
 * A new array of struct torch_device: those on which the allocator has ever reserved memory.
 * It is empty before that, and for a build whose layout we do not recognise.
 */
GArray *torch_find_devices(const struct remote *from, u64 symbol_address);

/* False if the counters do not agree with each other, as when they are read in mid-change. */
bool torch_read_counters(const struct remote *from, const struct torch_device *device,
			 struct cache_counters *out);
/* Fills a listing that is open. False if its blocks do not add up to the counters. */
bool torch_list_blocks(const struct remote *from, const struct torch_device *device,
		       struct cache_listing *out);
