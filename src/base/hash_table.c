/* Implements the hash table with open addressing and linear probing. */
#include "base/hash_table.h"

#define MIN_CAPACITY 16

static u64 *slot_at(const struct table *table, size_t index)
{
	return (u64 *)(void *)(table->slots + index * table->entry_size);
}

static size_t home_of(const struct table *table, u64 key)
{
	return hash_mix(0, key) & (table->capacity - 1);
}

/* The slot that holds `key`, or the empty one where it would go. */
static u64 *probe(const struct table *table, u64 key)
{
	for (size_t i = home_of(table, key);; i = (i + 1) & (table->capacity - 1)) {
		u64 *slot = slot_at(table, i);

		if (*slot == key || !*slot)
			return slot;
	}
}

static void resize(struct table *table, size_t capacity)
{
	struct table old = *table;

	table->capacity = capacity;
	table->slots = g_malloc0_n(capacity, table->entry_size);
	table_for_each(const u64, entry, &old)
		memcpy(probe(table, *entry), entry, table->entry_size);
	g_free(old.slots);
}

void *table_find(const struct table *table, u64 key)
{
	u64 *slot = table->count ? probe(table, key) : NULL;

	return slot && *slot ? slot : NULL;
}

void *table_put(struct table *table, u64 key, bool *added)
{
	if ((table->count + 1) * 4 > table->capacity * 3)
		resize(table, MAX(table->capacity * 2, MIN_CAPACITY));
	u64 *slot = probe(table, key);

	if (added)
		*added = !*slot;
	table->count += !*slot;
	*slot = key;
	return slot;
}

void table_remove(struct table *table, void *entry)
{
	size_t mask = table->capacity - 1;
	size_t hole = ((u8 *)entry - table->slots) / table->entry_size;

	/* Shift later entries back into the empty slot, so that probing still finds them. */
	for (size_t i = (hole + 1) & mask; *slot_at(table, i); i = (i + 1) & mask) {
		if (((i - home_of(table, *slot_at(table, i))) & mask) < ((i - hole) & mask))
			continue;
		memcpy(slot_at(table, hole), slot_at(table, i), table->entry_size);
		hole = i;
	}
	memset(slot_at(table, hole), 0, table->entry_size);
	if (--table->count < table->capacity / 16 && table->capacity > 256 * MIN_CAPACITY)
		resize(table, table->capacity / 4);
}

void table_clear(struct table *table)
{
	g_free(table->slots);
	*table = (struct table){.entry_size = table->entry_size};
}

void *table_next(const struct table *table, const void *entry)
{
	size_t i = entry ? ((const u8 *)entry - table->slots) / table->entry_size + 1 : 0;

	for (; i < table->capacity; i++)
		if (*slot_at(table, i))
			return slot_at(table, i);
	return NULL;
}
