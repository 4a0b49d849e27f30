/*
 * Counts the references to each root folder from which source files are read. The folder is closed
 * when the last is released, because it keeps its mount busy.
 */
#include "symbol/source_file_access.h"

#include "base/hash_table.h"

#define MAX_HELD 8

struct open_reader {
	u64 key;
	struct root *root;
	u32 holds;
};

struct readers {
	struct table by_key;
};

struct reader_hold {
	struct readers *readers;
	u64 keys[MAX_HELD]; /* 0 where there is none */
	u32 oldest;
};

struct readers *readers_open(void)
{
	struct readers *readers = g_new(struct readers, 1);

	readers->by_key = TABLE_OF(struct open_reader);
	return readers;
}

void readers_close(struct readers *readers)
{
	table_clear(&readers->by_key);
	g_free(readers);
}

static struct open_reader *find(const struct readers *readers, u64 key)
{
	return key ? table_find(&readers->by_key, key) : NULL;
}

struct root *readers_find(const struct readers *readers, u64 key)
{
	const struct open_reader *reader = find(readers, key);

	return reader ? reader->root : NULL;
}

static void release(struct readers *readers, u64 key)
{
	struct open_reader *reader = find(readers, key);

	if (!reader || --reader->holds)
		return;
	root_unref(reader->root);
	table_remove(&readers->by_key, reader);
}

struct reader_hold *reader_hold_open(struct readers *readers, const struct reader_hold *parent)
{
	struct reader_hold *hold = g_new(struct reader_hold, 1);

	*hold = parent ? *parent : (struct reader_hold){.readers = readers};
	for (u32 i = 0; i < MAX_HELD; i++) {
		struct open_reader *reader = find(readers, hold->keys[i]);

		if (reader)
			reader->holds++;
	}
	return hold;
}

void reader_hold_add(struct reader_hold *hold, struct root *root)
{
	u64 key = root_key(root);

	for (u32 i = 0; i < MAX_HELD; i++)
		if (hold->keys[i] == key)
			return;
	release(hold->readers, hold->keys[hold->oldest]);
	hold->keys[hold->oldest] = key;
	hold->oldest = (hold->oldest + 1) % MAX_HELD;

	struct open_reader *reader = table_put(&hold->readers->by_key, key, NULL);

	if (!reader->holds++)
		reader->root = root_ref(root);
}

void reader_hold_close(struct reader_hold *hold)
{
	for (u32 i = 0; i < MAX_HELD; i++)
		release(hold->readers, hold->keys[i]);
	g_free(hold);
}
