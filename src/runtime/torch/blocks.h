/* Finds the blocks of PyTorch's allocator on one device. segments.c joins them into segments. */
#pragma once

#include "runtime/torch/allocator.h"

struct torch_block {
	u64 object;         /* the address of PyTorch's Block object */
	u64 previous, next; /* the Block objects of its neighbours in the segment, or 0 */
	u64 rest;           /* the address of the Block's fields that follow `next` */
	u64 pool, stream;
	u64 address, size_bytes;
	bool allocated;
	bool active;     /* allocated, or freed while another stream still uses it */
	bool is_private; /* from the pool of a CUDA graph, or of a torch.cuda.MemPool */
	bool is_kept;    /* its private pool is in use, so empty_cache() does not free it */
};

/* Returns a new array of struct torch_block, in no order. Invalid Block objects are left out. */
GArray *torch_collect_blocks(const struct remote *from, const struct torch_device *device);
/*
 * Returns the size in bytes of the pages in which an expandable segment is mapped and unmapped,
 * which a job can configure; or 0. `first` is the first block of a mapped part of the segment.
 */
u64 torch_expandable_page_bytes(const struct remote *from, const struct torch_block *first);
