/* Keeps the live blocks and the holdings in step, and notes each floor and peak as it passes. */
#include "books/ledger_private.h"

struct ledger *ledger_open(u32 sample_rate)
{
	struct ledger *ledger = g_new0(struct ledger, 1);

	ledger->holdings = g_array_set_size(array_new(struct holding), NO_HOLDING + 1);
	ledger->spare_numbers = array_new(u32);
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
	g_array_unref(ledger->spare_numbers);
	g_array_unref(ledger->holdings);
	g_free(ledger);
}

u32 ledger_holding(struct ledger *ledger, const struct owner *owner)
{
	bool added;
	struct numbered *entry =
		table_put(&ledger->numbers, owner_key(owner, owner->trace), &added);
	GArray *spare = ledger->spare_numbers;

	if (!added)
		return entry->number;
	if (spare->len) {
		entry->number = g_array_index(spare, u32, spare->len - 1);
		g_array_set_size(spare, spare->len - 1);
	} else {
		entry->number = ledger->holdings->len;
		g_array_set_size(ledger->holdings, entry->number + 1);
	}
	holding_at(ledger, entry->number)->owner = *owner;
	return entry->number;
}

const struct owner *ledger_owner(const struct ledger *ledger, u32 holding)
{
	return &holding_at(ledger, holding)->owner;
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
	struct holding *holding = holding_at(ledger, number);
	struct layer_total *total = &ledger->totals[holding->owner.layer];

	if (!knows_own_peak(ledger, holding)) {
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
	if (!ledger->in_batch) {
		holding->floor_bytes = MIN(holding->floor_bytes, holding->held.bytes);
		note_level(total, time_ns);
	}
}

void ledger_mark_estimated(struct ledger *ledger, u32 holding)
{
	holding_at(ledger, holding)->estimated = true;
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
	ledger_change(ledger, block->holding, amount_negated(ledger_weigh(ledger, pool, block)), 0);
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
	ledger_change(ledger, block->holding, ledger_weigh(ledger, pool, block), block->time_ns);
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

void ledger_restart_floors(struct ledger *ledger)
{
	array_for_each(struct holding, holding, ledger->holdings)
		holding->floor_bytes = holding->held.bytes;
	for (int layer = 0; layer < LAYER_COUNT; layer++)
		ledger->totals[layer].high_bytes = ledger->totals[layer].bytes;
}

/* From the top down, so that low numbers are used again first and the array can shrink. */
void ledger_tidy(struct ledger *ledger)
{
	g_array_set_size(ledger->spare_numbers, 0);
	for (u32 number = ledger->holdings->len; --number != NO_HOLDING;) {
		struct holding *holding = holding_at(ledger, number);
		struct owner *owner = &holding->owner;

		if (owner->trace && !is_spent(ledger, holding)) {
			trace_mark(owner->trace);
			continue;
		}
		if (owner->trace)
			table_remove(&ledger->numbers,
				     table_find(&ledger->numbers, owner_key(owner, owner->trace)));
		*holding = (struct holding){0};
		if (number + 1 == ledger->holdings->len)
			g_array_set_size(ledger->holdings, number);
		else
			g_array_append_val(ledger->spare_numbers, number);
	}
}
