/*
 * The allocation table of one process: its live blocks, their sums, and the high-water marks. A
 * *holding* is the sum of the blocks with one struct owner (a stack, a layer and so on), and is
 * identified by a number.
 */
#pragma once

#include "base/hash_table.h"
#include "model/observation.h"

/*
 * What memory is attributed to: a stack, a layer, a kind and a device. It becomes a snapshot row.
 */
struct owner {
	struct trace *trace;
	enum layer layer;
	enum memory_kind kind;
	s32 device;
	bool on_device;
	bool windowed;
	/* Allocated in a brief tracing period that has not ended, so not reported yet. */
	bool on_trial;
};

/*
 * Each allocator has its own pool of blocks, since blocks of two allocators may share an address.
 */
enum pool {
	POOL_HEAP,
	POOL_HOST_TENSORS,
	POOL_DEVICE_TENSORS,
	POOL_GPU,
	POOL_PINNED,
	POOL_MAPPINGS,
	POOL_COUNT,
};

G_STATIC_ASSERT((int)SOURCE_HEAP == POOL_HEAP && (int)SOURCE_HOST_TENSORS == POOL_HOST_TENSORS &&
		(int)SOURCE_DEVICE_TENSORS == POOL_DEVICE_TENSORS);

/* Valid only for the first BLOCK_SOURCE_COUNT types of event (enum source), which report blocks. */
static inline enum pool pool_of_source(enum source source)
{
	return (enum pool)source;
}

struct live_block {
	u64 address; /* not zero */
	u64 size_bytes;
	u64 time_ns;
	u32 holding;
	/*
	 * The sampling interval, or 0; a smaller block was recorded with probability size /
	 * interval.
	 */
	u32 interval_bytes;
};

/* A change to a per-stack sum (holding). */
struct amount {
	s64 bytes;
	/* Thousandths of a block, since a sampled block represents a fractional count. */
	s64 milli_count;
	double variance;
};

static inline struct amount amount_negated(struct amount amount)
{
	return (struct amount){-amount.bytes, -amount.milli_count, -amount.variance};
}

#define NO_HOLDING 0

struct allocations;

/* Each heap block and each tensor represents `sample_rate` blocks of its kind. */
struct allocations *allocations_open(u32 sample_rate);
void allocations_close(struct allocations *allocations);
/* Blocks of other sizes are ignored from now on. */
void allocations_limit_sizes(struct allocations *allocations, u64 min_bytes, u64 max_bytes);

/* Returns the number of the sum (holding) for `owner`. It is never NO_HOLDING. */
u32 allocations_holding(struct allocations *allocations, const struct owner *owner);
/* The result is valid until allocations_holding() next creates a per-stack sum. */
const struct owner *allocations_owner(const struct allocations *allocations, u32 holding);
/* Adds `amount` to a per-stack sum directly, for layers that keep their own records of blocks. */
void allocations_change(struct allocations *allocations, u32 holding, struct amount amount,
			u64 time_ns);
/* Marks a per-stack sum whose bytes are an estimate for a reason other than sampling. */
void allocations_mark_estimated(struct allocations *allocations, u32 holding);
/*
 * Within a batch, bytes only move between per-stack sums, so minima and peaks ignore intermediate
 * states.
 */
void allocations_begin_batch(struct allocations *allocations);
void allocations_end_batch(struct allocations *allocations, u64 time_ns);

/* Replaces any block of the pool at that address. */
void allocations_add(struct allocations *allocations, enum pool pool,
		     const struct live_block *block);
/* Returns whether there was such a block. */
bool allocations_remove(struct allocations *allocations, enum pool pool, u64 address);
void allocations_remove_all(struct allocations *allocations, enum pool pool);
/* Returns the pool's table of struct live_block. */
const struct table *allocations_blocks(const struct allocations *allocations, enum pool pool);
/* The bytes and count that a block represents, allowing for sampling. */
struct amount allocations_weigh(const struct allocations *allocations, enum pool pool,
				const struct live_block *block);
s64 allocations_total(const struct allocations *allocations, enum layer layer);

/* Resets each minimum (`floor_bytes`) and each `high_bytes` to the current size. */
void allocations_restart_floors(struct allocations *allocations);
/*
 * Frees the per-stack sums that have nothing to report, and marks the captured stacks of the other
 * sums as in use.
 */
void allocations_evict_stacks(struct allocations *allocations);

struct allocations_query {
	u64 now_ns, start_ns;
	u64 older_ns;     /* 0 leaves young_bytes at zero, which saves a pass over the blocks */
	bool with_blocks; /* list the largest blocks that are old enough */
};

/* Appends each captured stack that the next snapshot needs and that is not symbolised yet. */
void allocations_list_unnamed(const struct allocations *allocations, GPtrArray *traces);
/* Adds rows and blocks to a snapshot, and fills in the peaks of `process->layers`. */
void allocations_describe(const struct allocations *allocations,
			  const struct allocations_query *query, struct process *process,
			  struct snapshot *snapshot);

/* Fills `finding->top_rows` with the largest per-stack sums for which `accept` is true. */
void allocations_top_rows(const struct allocations *allocations,
			  bool (*accept)(const struct owner *, const void *), const void *context,
			  struct finding *finding);
