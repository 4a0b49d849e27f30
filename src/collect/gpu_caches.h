/* The frameworks' caching GPU allocators in one process, which are read from its memory. */
#pragma once

#include "collect/cuda/devices.h"
#include "collect/options.h"
#include "model/observation.h"
#include "runtime/allocator_poller.h"

/* A framework's allocator on one device. */
struct gpu_cache {
	enum framework framework;
	u64 key; /* PyTorch's ordinal, or the address of a BFC instance */
	s32 device;
	struct allocator_reader *allocator_reader;
	struct allocator_reading reading; /* as of the last gpu_caches_read() */
};

struct gpu_caches {
	struct allocator_poller *allocator_poller;
	struct gpu_devices *devices;
	GArray *all;                /* struct gpu_cache */
	struct table bfc_instances; /* struct placed */
	u64 torch_symbol_address;   /* set by the caller, once PyTorch's library is loaded */
	u64 search_due_ns;
	bool is_async;    /* PyTorch uses its cudaMallocAsync backend */
	bool may_be_copy; /* the allocator may be a copy of the parent's, made by a fork */
	bool has_unnamed_bfc;
	u64 first_allocations[MAX_DEVICES];
	u32 misses; /* samples in a row at which a hook knew of an allocator that we cannot read */
};

void gpu_caches_open(struct gpu_caches *caches, struct allocator_poller *allocator_poller,
		     struct gpu_devices *devices);
void gpu_caches_close(struct gpu_caches *caches);
/* Looks for allocators that are new, and reads them all. */
void gpu_caches_read(struct gpu_caches *caches, const struct cache_totals totals[MAX_DEVICES]);
/* These two add to a snapshot what gpu_caches_read() read, and what it could not read. */
void gpu_caches_list_segments(const struct gpu_caches *caches, enum segment_listing wanted,
			      struct snapshot *snapshot);
void gpu_caches_note(const struct gpu_caches *caches, struct snapshot *snapshot);

/* Sets `device` and `on_device` for a block from the BFC allocator at `instance`. Cached. */
void gpu_caches_place_bfc(struct gpu_caches *caches, u64 instance, struct block_fact *block);
