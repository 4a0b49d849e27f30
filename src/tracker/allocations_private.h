/* The internals of the allocation table, shared by allocations.c and allocation_rows.c. */
#pragma once

#include "tracker/allocations.h"

struct holding {
	struct owner owner;
	struct amount held;
	s64 floor_bytes;
	/*
	 * This sum's size at its layer's peak. It is saved at the sum's first change after that
	 * peak, so a new peak costs nothing: until then `held` is still the answer.
	 */
	s64 peak_bytes, peak_milli_count;
	u64 peak_number;
	bool estimated;
};

struct layer_total {
	s64 bytes, high_bytes, peak_bytes;
	u64 peak_number, peak_ns;
};

struct allocations {
	GArray *holdings;      /* struct holding, by number; one that is not in use has no trace */
	GArray *spare_numbers; /* u32 */
	struct table numbers;  /* struct numbered, by owner */
	struct table blocks[POOL_COUNT];
	struct layer_total totals[LAYER_COUNT];
	u64 min_size_bytes, max_size_bytes;
	u32 sample_rate;
	bool in_batch;
};

struct numbered {
	u64 key;
	u32 number;
};

static inline struct holding *holding_at(const struct allocations *allocations, u32 number)
{
	return &g_array_index(allocations->holdings, struct holding, number);
}

/* Whether `peak_bytes` has been saved since the layer's latest peak. */
static inline bool knows_own_peak(const struct allocations *allocations,
				  const struct holding *holding)
{
	return holding->owner.windowed ||
	       holding->peak_number == allocations->totals[holding->owner.layer].peak_number;
}

/* Whether the per-stack sum is empty, and was also empty at its layer's peak. */
static inline bool is_spent(const struct allocations *allocations, const struct holding *holding)
{
	return !holding->held.bytes && !holding->held.milli_count &&
	       !(knows_own_peak(allocations, holding) && holding->peak_bytes);
}

/*
 * Packs an owner into a table key. `stack` identifies its stack: a struct trace or a struct stack.
 */
static inline u64 owner_key(const struct owner *owner, const void *stack)
{
	u64 key = (uintptr_t)stack >> 3;

	key = key << 3 | owner->layer;
	key = key << 4 | owner->kind;
	key = key << 9 | ((owner->device + 1) & 0x1ff);
	return key << 4 | owner->on_trial << 3 | owner->on_device << 2 | owner->windowed << 1 | 1;
}
