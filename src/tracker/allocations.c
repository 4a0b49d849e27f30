/*
 * The allocation table: keeps live blocks and their per-stack sums (holdings) consistent, and
 * updates minima and peaks.
 */
#include "tracker/allocations_private.h"

struct allocations *allocations_open(u32 sample_rate)
{
	struct allocations *allocations = g_new0(struct allocations, 1);

	allocations->holdings = g_array_set_size(array_new(struct holding), NO_HOLDING + 1);
	allocations->spare_numbers = array_new(u32);
	allocations->numbers = TABLE_OF(struct numbered);
	for (int pool = 0; pool < POOL_COUNT; pool++)
		allocations->blocks[pool] = TABLE_OF(struct live_block);
	allocations->sample_rate = MAX(sample_rate, 1);
	allocations->max_size_bytes = UINT64_MAX;
	return allocations;
}

void allocations_limit_sizes(struct allocations *allocations, u64 min_bytes, u64 max_bytes)
{
	allocations->min_size_bytes = min_bytes;
	allocations->max_size_bytes = max_bytes;
}

void allocations_close(struct allocations *allocations)
{
	if (!allocations)
		return;
	for (int pool = 0; pool < POOL_COUNT; pool++)
		table_clear(&allocations->blocks[pool]);
	table_clear(&allocations->numbers);
	g_array_unref(allocations->spare_numbers);
	g_array_unref(allocations->holdings);
	g_free(allocations);
}

u32 allocations_holding(struct allocations *allocations, const struct owner *owner)
{
	bool added;
	struct numbered *entry =
		table_put(&allocations->numbers, owner_key(owner, owner->trace), &added);
	GArray *spare = allocations->spare_numbers;

	if (!added)
		return entry->number;
	if (spare->len) {
		entry->number = g_array_index(spare, u32, spare->len - 1);
		g_array_set_size(spare, spare->len - 1);
	} else {
		entry->number = allocations->holdings->len;
		g_array_set_size(allocations->holdings, entry->number + 1);
	}
	holding_at(allocations, entry->number)->owner = *owner;
	return entry->number;
}

const struct owner *allocations_owner(const struct allocations *allocations, u32 holding)
{
	return &holding_at(allocations, holding)->owner;
}

static void note_level(struct layer_total *total, u64 time_ns)
{
	total->high_bytes = MAX(total->high_bytes, total->bytes);
	if (total->bytes > total->peak_bytes) {
		total->peak_bytes = total->bytes;
		total->peak_ns = time_ns;
		total->peak_number++;
	}
}

void allocations_change(struct allocations *allocations, u32 number, struct amount amount,
			u64 time_ns)
{
	struct holding *holding = holding_at(allocations, number);
	struct layer_total *total = &allocations->totals[holding->owner.layer];

	if (!knows_own_peak(allocations, holding)) {
		holding->peak_number = total->peak_number;
		holding->peak_bytes = holding->held.bytes;
		holding->peak_milli_count = holding->held.milli_count;
	}
	holding->held.bytes += amount.bytes;
	holding->held.milli_count += amount.milli_count;
	holding->held.variance = holding->held.bytes ? holding->held.variance + amount.variance : 0;
	if (holding->owner.windowed)
		return;
	total->bytes += amount.bytes;
	if (!allocations->in_batch) {
		holding->floor_bytes = MIN(holding->floor_bytes, holding->held.bytes);
		note_level(total, time_ns);
	}
}

void allocations_mark_estimated(struct allocations *allocations, u32 holding)
{
	holding_at(allocations, holding)->estimated = true;
}

void allocations_begin_batch(struct allocations *allocations)
{
	allocations->in_batch = true;
}

void allocations_end_batch(struct allocations *allocations, u64 time_ns)
{
	allocations->in_batch = false;
	for (int layer = 0; layer < LAYER_COUNT; layer++)
		note_level(&allocations->totals[layer], time_ns);
}

struct amount allocations_weigh(const struct allocations *allocations, enum pool pool,
				const struct live_block *block)
{
	u64 rate = pool <= POOL_DEVICE_TENSORS ? allocations->sample_rate : 1;
	u64 size = block->size_bytes;

	if (rate == 1 && (size >= block->interval_bytes))
		return (struct amount){.bytes = (s64)size, .milli_count = 1000};

	/* A block sampled with probability p represents 1/p blocks, so the sums are unbiased. */
	u64 stands_for = MAX(MAX(size, 1), block->interval_bytes) * rate;
	s64 bytes = size ? (s64)stands_for : 0;

	return (struct amount){
		.bytes = bytes,
		.milli_count = (s64)(stands_for * 1000 / MAX(size, 1)),
		.variance = (double)bytes * (double)(bytes - (s64)size),
	};
}

static void withdraw(struct allocations *allocations, enum pool pool,
		     const struct live_block *block)
{
	allocations_change(allocations, block->holding,
			   amount_negated(allocations_weigh(allocations, pool, block)), 0);
}

void allocations_add(struct allocations *allocations, enum pool pool,
		     const struct live_block *block)
{
	bool added;

	if (!block->address || block->size_bytes < allocations->min_size_bytes ||
	    block->size_bytes > allocations->max_size_bytes)
		return;
	struct live_block *entry = table_put(&allocations->blocks[pool], block->address, &added);

	if (!added)
		withdraw(allocations, pool, entry);
	*entry = *block;
	allocations_change(allocations, block->holding, allocations_weigh(allocations, pool, block),
			   block->time_ns);
}

bool allocations_remove(struct allocations *allocations, enum pool pool, u64 address)
{
	struct live_block *block = table_find(&allocations->blocks[pool], address);

	if (!block)
		return false;
	withdraw(allocations, pool, block);
	table_remove(&allocations->blocks[pool], block);
	return true;
}

void allocations_remove_all(struct allocations *allocations, enum pool pool)
{
	table_for_each(const struct live_block, block, &allocations->blocks[pool])
		withdraw(allocations, pool, block);
	table_clear(&allocations->blocks[pool]);
}

const struct table *allocations_blocks(const struct allocations *allocations, enum pool pool)
{
	return &allocations->blocks[pool];
}

s64 allocations_total(const struct allocations *allocations, enum layer layer)
{
	return allocations->totals[layer].bytes;
}

void allocations_restart_floors(struct allocations *allocations)
{
	array_for_each(struct holding, holding, allocations->holdings)
		holding->floor_bytes = holding->held.bytes;
	for (int layer = 0; layer < LAYER_COUNT; layer++)
		allocations->totals[layer].high_bytes = allocations->totals[layer].bytes;
}

/*
 * Goes from the highest index of `holdings` down, so that low indexes are reused first and the
 * array can shrink.
 */
void allocations_evict_stacks(struct allocations *allocations)
{
	g_array_set_size(allocations->spare_numbers, 0);
	for (u32 number = allocations->holdings->len; --number != NO_HOLDING;) {
		struct holding *holding = holding_at(allocations, number);
		struct owner *owner = &holding->owner;

		if (owner->trace && !is_spent(allocations, holding)) {
			trace_mark(owner->trace);
			continue;
		}
		if (owner->trace)
			table_remove(
				&allocations->numbers,
				table_find(&allocations->numbers, owner_key(owner, owner->trace)));
		*holding = (struct holding){0};
		if (number + 1 == allocations->holdings->len)
			g_array_set_size(allocations->holdings, number);
		else
			g_array_append_val(allocations->spare_numbers, number);
	}
}
