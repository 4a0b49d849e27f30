/*
 * A hash table of fixed-size entries, stored in place, for the millions of small records that
 * GHashTable would allocate one by one. An entry starts with its key, a u64 that is not zero.
 * Adding or removing an entry may move the others.
 */
#pragma once

#include "base/base.h"

struct table {
	u8 *slots;
	size_t entry_size, capacity, count;
};

#define TABLE_OF(type) ((struct table){.entry_size = sizeof(type)})

void *table_find(const struct table *table, u64 key);
/*
 * Finds or adds the entry for `key`. A new entry is zeroed except for its key. `added` may be NULL.
 */
void *table_put(struct table *table, u64 key, bool *added);
void table_remove(struct table *table, void *entry);
/* Frees the entries. The table stays usable. */
void table_clear(struct table *table);

/* The entry after `entry`, or the first if that is NULL; NULL at the end. */
void *table_next(const struct table *table, const void *entry);

#define table_for_each(type, entry, table)                                                         \
	for (type *entry = table_next(table, NULL); entry; entry = table_next(table, entry))
