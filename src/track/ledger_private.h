/* The inside of a ledger, shared by the code that keeps it and the code that reports it. */
#pragma once

#include "track/ledger.h"

struct group {
	struct owner owner;
	struct amount held;
	s64 floor_bytes;
	/*
	 * What the group held at its layer's peak. It is saved at the group's first change after
	 * that peak, so a new peak costs nothing: until then `held` is still the answer.
	 */
	s64 peak_bytes, peak_milli_count;
	u64 peak_number;
	u32 row; /* scratch: 1 + its index in the snapshot being written, or 0 */
	bool estimated;
};

struct layer_total {
	s64 bytes, high_bytes, peak_bytes;
	u64 peak_number, peak_ns;
};

struct ledger {
	GArray *groups;       /* struct group, by number */
	struct table numbers; /* struct numbered, by owner */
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

static inline struct group *group_at(const struct ledger *ledger, u32 number)
{
	return &g_array_index(ledger->groups, struct group, number);
}

/* Packs an owner into a table key, with `stack` standing for its stack: a trace or a stack. */
static inline u64 owner_key(const struct owner *owner, const void *stack)
{
	u64 key = (uintptr_t)stack >> 3;

	key = key << 3 | owner->layer;
	key = key << 4 | owner->kind;
	key = key << 9 | ((owner->device + 1) & 0x1ff);
	return key << 4 | owner->on_trial << 3 | owner->on_device << 2 | owner->windowed << 1 | 1;
}
