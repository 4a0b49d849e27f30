#include "track/ledger_private.h"

struct ledger *ledger_open(u32 sample_rate)
{
	struct ledger *ledger = g_new0(struct ledger, 1);

	ledger->groups = g_array_set_size(array_new(struct group), NO_GROUP + 1);
	ledger->numbers = TABLE_OF(struct numbered);
	for (int pool = 0; pool < POOL_COUNT; pool++)
		ledger->blocks[pool] = TABLE_OF(struct live_block);
	ledger->sample_rate = MAX(sample_rate, 1);
	ledger->max_size_bytes = UINT64_MAX;
	return ledger;
}

void ledger_limit_sizes(struct ledger *ledger, u64 min_bytes, u64 max_bytes)
{
	ledger->min_size_bytes = min_bytes;
	ledger->max_size_bytes = max_bytes;
}

void ledger_close(struct ledger *ledger)
{
	if (!ledger)
		return;
	for (int pool = 0; pool < POOL_COUNT; pool++)
		table_clear(&ledger->blocks[pool]);
	table_clear(&ledger->numbers);
	g_array_unref(ledger->groups);
	g_free(ledger);
}

u32 ledger_group(struct ledger *ledger, const struct owner *owner)
{
	bool added;
	struct numbered *entry =
		table_put(&ledger->numbers, owner_key(owner, owner->trace), &added);

	if (added) {
		struct group group = {.owner = *owner};

		entry->number = ledger->groups->len;
		g_array_append_val(ledger->groups, group);
	}
	return entry->number;
}

const struct owner *ledger_owner(const struct ledger *ledger, u32 group)
{
	return &group_at(ledger, group)->owner;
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

void ledger_change(struct ledger *ledger, u32 number, struct amount amount, u64 time_ns)
{
	struct group *group = group_at(ledger, number);
	struct layer_total *total = &ledger->totals[group->owner.layer];

	if (group->peak_number != total->peak_number && !group->owner.windowed) {
		group->peak_number = total->peak_number;
		group->peak_bytes = group->held.bytes;
		group->peak_milli_count = group->held.milli_count;
	}
	group->held.bytes += amount.bytes;
	group->held.milli_count += amount.milli_count;
	group->held.variance = group->held.bytes ? group->held.variance + amount.variance : 0;
	if (group->owner.windowed)
		return;
	total->bytes += amount.bytes;
	if (!ledger->in_batch) {
		group->floor_bytes = MIN(group->floor_bytes, group->held.bytes);
		note_level(total, time_ns);
	}
}

void ledger_mark_estimated(struct ledger *ledger, u32 group)
{
	group_at(ledger, group)->estimated = true;
}

void ledger_begin_batch(struct ledger *ledger)
{
	ledger->in_batch = true;
}

void ledger_end_batch(struct ledger *ledger, u64 time_ns)
{
	ledger->in_batch = false;
	for (int layer = 0; layer < LAYER_COUNT; layer++)
		note_level(&ledger->totals[layer], time_ns);
}

struct amount ledger_weigh(const struct ledger *ledger, enum pool pool,
			   const struct live_block *block)
{
	u64 rate = pool <= POOL_DEVICE_TENSORS ? ledger->sample_rate : 1;
	u64 size = block->size_bytes;

	if (rate == 1 && (size >= block->interval_bytes))
		return (struct amount){.bytes = (s64)size, .milli_count = 1000};

	/* A block kept with chance p stands for 1/p like it, which makes the sums unbiased. */
	u64 stands_for = MAX(MAX(size, 1), block->interval_bytes) * rate;
	s64 bytes = size ? (s64)stands_for : 0;

	return (struct amount){
		.bytes = bytes,
		.milli_count = (s64)(stands_for * 1000 / MAX(size, 1)),
		.variance = (double)bytes * (double)(bytes - (s64)size),
	};
}

static void withdraw(struct ledger *ledger, enum pool pool, const struct live_block *block)
{
	ledger_change(ledger, block->group, amount_negated(ledger_weigh(ledger, pool, block)), 0);
}

void ledger_add(struct ledger *ledger, enum pool pool, const struct live_block *block)
{
	bool added;

	if (!block->address || block->size_bytes < ledger->min_size_bytes ||
	    block->size_bytes > ledger->max_size_bytes)
		return;
	struct live_block *entry = table_put(&ledger->blocks[pool], block->address, &added);

	if (!added)
		withdraw(ledger, pool, entry);
	*entry = *block;
	ledger_change(ledger, block->group, ledger_weigh(ledger, pool, block), block->time_ns);
}

bool ledger_remove(struct ledger *ledger, enum pool pool, u64 address)
{
	struct live_block *block = table_find(&ledger->blocks[pool], address);

	if (!block)
		return false;
	withdraw(ledger, pool, block);
	table_remove(&ledger->blocks[pool], block);
	return true;
}

void ledger_remove_all(struct ledger *ledger, enum pool pool)
{
	table_for_each(const struct live_block, block, &ledger->blocks[pool])
		withdraw(ledger, pool, block);
	table_clear(&ledger->blocks[pool]);
}

const struct table *ledger_blocks(const struct ledger *ledger, enum pool pool)
{
	return &ledger->blocks[pool];
}

s64 ledger_total(const struct ledger *ledger, enum layer layer)
{
	return ledger->totals[layer].bytes;
}
