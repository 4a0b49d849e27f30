/* The blocks of one device's allocator, which segments.c puts together. */
#pragma once

#include "runtime/torch/allocator.h"

struct torch_block {
	u64 object;         /* where PyTorch keeps its record of the block */
	u64 previous, next; /* the records of its neighbours in the segment, or 0 */
	u64 pool;
	u64 address, size_bytes;
	bool allocated;
	bool active;     /* allocated, or freed while another stream still uses it */
	bool is_small;   /* from the pool for tensors of up to 1 MiB */
	bool is_private; /* from the pool of a CUDA graph, or of a torch.cuda.MemPool */
	bool is_kept;    /* and that pool is still in use, so empty_cache() spares it */
};

/* A new array of struct torch_block, in no order. Records that make no sense are left out. */
GArray *torch_collect_blocks(const struct remote *from, const struct torch_device *device);
