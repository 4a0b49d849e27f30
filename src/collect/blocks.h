/*
 * Handles allocation and free events of the heap and tensor layers, and BPF's map of live blocks.
 */
#pragma once

#include "collect/watched_process.h"

/* The sampling that is imposed because the BPF map is filling up. Starts zeroed. */
struct block_limit {
	u8 shift;        /* one block is kept for each 2^shift bytes; 0 if there is room */
	u64 next_blocks; /* the block count at which `shift` is raised again */
};

/* `process` is NULL if it is no longer watched. */
void blocks_handle(const struct resources *resources, struct watched *process,
		   const struct block_event *event);
/*
 * Sets `device` and `on_device` from `place`: the CUDA ordinal or allocator address that BPF gave.
 */
void blocks_place(struct watched *process, u64 place, struct block_fact *block);
/* Deletes from the BPF map the process's blocks of one event source, such as the heap. */
void blocks_release(const struct watched *process, enum source source);
/* Reports every block in the BPF map to the tracker again. Call it after events were lost. */
void blocks_resynchronise(const struct resources *resources, const GPtrArray *all, u64 now_ns);
void blocks_enforce_limit(const struct resources *resources, struct block_limit *limit);
