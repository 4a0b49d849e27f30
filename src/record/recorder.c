/* Writes each report and sample as its changes from the one before. */
#include "record/recorder.h"

#include "base/hash_table.h"
#include "record/chunks.h"
#include "record/dictionary.h"

#define NO_SLOT UINT32_MAX
/* Samples are buffered until the next report, to compress better, but only up to this size. */
#define MOST_PENDING_BYTES MIB

struct recorder {
	struct chunk_writer *chunks;
	struct dictionary *dictionary;
	bool started;
	GString *pending; /* the entries of the next chunk */
	/*
	 * The tables as the decoder will have them at this point. Each element holds one item's
	 * fields.
	 */
	GArray *tables[ENTRY_KIND_COUNT][SECTION_COUNT];
};

/* The state needed to turn a table's previous items into those of a new report. */
struct edit {
	const struct section *section;
	GArray *table, *items;
	u32 *slot_of_item;
};

struct keyed_item {
	u64 key;
	u32 index;
};

static GArray *cells_new(const struct shape *shape)
{
	return g_array_new(FALSE, TRUE, shape->field_count * sizeof(u64));
}

static u64 *cells_at(GArray *table, u32 index)
{
	return (u64 *)(void *)(table->data + (size_t)index * g_array_get_element_size(table));
}

struct recorder *recorder_open(void)
{
	struct recorder *recorder = g_new0(struct recorder, 1);

	recorder->chunks = chunk_writer_open();
	recorder->dictionary = dictionary_open();
	recorder->pending = g_string_new(NULL);
	for (int kind = 0; kind < ENTRY_KIND_COUNT; kind++)
		for (u32 i = 0; i < SECTION_COUNT; i++)
			recorder->tables[kind][i] = cells_new(sections[i].shape);
	return recorder;
}

void recorder_close(struct recorder *recorder)
{
	if (!recorder)
		return;
	for (int kind = 0; kind < ENTRY_KIND_COUNT; kind++)
		for (u32 i = 0; i < SECTION_COUNT; i++)
			g_array_unref(recorder->tables[kind][i]);
	g_string_free(recorder->pending, TRUE);
	dictionary_close(recorder->dictionary);
	chunk_writer_close(recorder->chunks);
	g_free(recorder);
}

static void put_table_schema(GString *out, const char *name, const struct shape *shape)
{
	put_text(out, name);
	put_uleb128(out, shape->field_count);
	for (EACH_FIELD(field, shape)) {
		put_text(out, field->name);
		put_uleb128(out, cell_kind_of(field));
		put_uleb128(out, field->decimals);
		put_uleb128(out, field->name_count);
		for (u32 i = 0; i < field->name_count; i++)
			put_text(out, field->names[i]);
	}
}

static void write_schema(struct recorder *recorder, GString *out)
{
	g_autoptr(GString) payload = g_string_new(NULL);

	put_uleb128(payload, 1 + SECTION_COUNT);
	put_table_schema(payload, FRAMES_TABLE, &frame_shape);
	for (u32 i = 0; i < SECTION_COUNT; i++)
		put_table_schema(payload, sections[i].name, sections[i].shape);
	chunk_write(recorder->chunks, payload, out);
}

static GArray *items_of(struct recorder *recorder, const struct section *section,
			enum entry_kind kind, const struct snapshot *snapshot)
{
	GArray *items = cells_new(section->shape);

	if (section->only_in == (kind == ENTRY_SAMPLE ? ONLY_REPORTS : ONLY_SAMPLES))
		return items;
	g_array_set_size(items, section_length(section, snapshot));
	for (u32 i = 0; i < items->len; i++) {
		const void *item = section_item(section, snapshot, i);
		u64 *cell = cells_at(items, i);

		for (EACH_FIELD(field, section->shape))
			*cell++ = kind == ENTRY_SAMPLE && field->unjudged &&
						  section == &sections[SECTION_ROWS]
					  ? 0
					  : dictionary_cell(recorder->dictionary, field, item);
	}
	return items;
}

/*
 * The key that matches an item to its slot in the previous table. A wrong match only makes the file
 * larger, since key fields are written like any other when they differ.
 */
static u64 key_of(const struct section *section, GArray *table, u32 index)
{
	const u64 *cell = cells_at(table, index);
	u64 key = ~0ULL;

	if (!section->keyed)
		return index + 1ULL;
	for (EACH_FIELD(field, section->shape))
		if (field->key)
			key = hash_mix(key, cell[field - section->shape->fields]);
	return key | 1;
}

/*
 * Writes the removals, and finds the slot of each item that stays. Slots are visited from last to
 * first, and a removed slot is filled with the table's last item.
 */
static void put_removals(struct edit *edit, GString *out)
{
	struct table wanted = TABLE_OF(struct keyed_item);
	g_autofree u32 *item_of_slot = g_new(u32, edit->table->len + 1);
	g_autoptr(GString) gaps = g_string_new(NULL);
	u32 removed = 0, previous = edit->table->len;

	for (u32 i = 0; i < edit->items->len; i++) {
		struct keyed_item *entry =
			table_put(&wanted, key_of(edit->section, edit->items, i), NULL);

		entry->index = i;
		edit->slot_of_item[i] = NO_SLOT;
	}
	for (u32 slot = edit->table->len; slot-- > 0;) {
		struct keyed_item *entry =
			table_find(&wanted, key_of(edit->section, edit->table, slot));

		if (entry) {
			item_of_slot[slot] = entry->index;
			table_remove(&wanted, entry);
			continue;
		}
		put_uleb128(gaps, previous - 1 - slot);
		previous = slot;
		removed++;
		g_array_remove_index_fast(edit->table, slot);
		if (slot < edit->table->len)
			item_of_slot[slot] = item_of_slot[edit->table->len];
	}
	for (u32 slot = 0; slot < edit->table->len; slot++)
		edit->slot_of_item[item_of_slot[slot]] = slot;
	table_clear(&wanted);
	put_uleb128(out, removed);
	g_string_append_len(out, gaps->str, (gssize)gaps->len);
}

/*
 * Writes one byte for each new item, so that the decoder's memory is bounded by the bytes that it
 * has read.
 */
static void put_additions(struct edit *edit, GString *out)
{
	u32 next_slot = edit->table->len;

	put_uleb128(out, edit->items->len - edit->table->len);
	for (u32 i = 0; i < edit->items->len; i++) {
		if (edit->slot_of_item[i] == NO_SLOT) {
			edit->slot_of_item[i] = next_slot++;
			g_string_append_c(out, 0);
		}
	}
	g_array_set_size(edit->table, next_slot);
}

static void put_changes(GArray *before, GArray *after, u32 column, GString *out)
{
	g_autoptr(GString) gaps = g_string_new(NULL), differences = g_string_new(NULL);
	u32 changed = 0, next = 0;

	for (u32 slot = 0; slot < after->len; slot++) {
		u64 difference = cells_at(after, slot)[column] - cells_at(before, slot)[column];

		if (!difference)
			continue;
		put_uleb128(gaps, slot - next);
		put_uleb128(differences, zigzag(difference));
		next = slot + 1;
		changed++;
	}
	put_uleb128(out, changed);
	g_string_append_len(out, gaps->str, (gssize)gaps->len);
	g_string_append_len(out, differences->str, (gssize)differences->len);
}

/* Returns the slot of each item. */
static u32 *put_table(GArray **tables, u32 index, GArray *items, GString *out)
{
	const struct shape *shape = sections[index].shape;
	g_autoptr(GArray) before = tables[index];
	GArray *after = tables[index] = cells_new(shape);
	struct edit edit = {&sections[index], before, items, g_new0(u32, items->len + 1)};

	put_removals(&edit, out);
	put_additions(&edit, out);
	g_array_set_size(after, items->len);
	for (u32 i = 0; i < items->len; i++)
		memcpy(cells_at(after, edit.slot_of_item[i]), cells_at(items, i),
		       shape->field_count * sizeof(u64));
	for (u32 column = 0; column < shape->field_count; column++)
		put_changes(before, after, column, out);
	return edit.slot_of_item;
}

static void point_blocks_at_slots(GArray *blocks, const u32 *slot_of_row, u32 row_count)
{
	size_t column = shape_field(&block_shape, "row") - block_shape.fields;

	for (u32 i = 0; i < blocks->len; i++) {
		u64 *row = &cells_at(blocks, i)[column];

		*row = *row < row_count ? slot_of_row[*row] : NO_SLOT;
	}
}

static int put_entry(struct recorder *recorder, enum entry_kind kind,
		     const struct snapshot *snapshot)
{
	g_autoptr(GString) tables = g_string_new(NULL);
	g_autofree u32 *slot_of_row = NULL;

	for (u32 i = 0; i < SECTION_COUNT; i++) {
		if (section_length(&sections[i], snapshot) > sections[i].most_items)
			return -E2BIG;

		g_autoptr(GArray) items = items_of(recorder, &sections[i], kind, snapshot);

		if (i == SECTION_BLOCKS)
			point_blocks_at_slots(items, slot_of_row, snapshot->rows->len);

		g_autofree u32 *slots = put_table(recorder->tables[kind], i, items, tables);

		if (i == SECTION_ROWS)
			slot_of_row = g_steal_pointer(&slots);
	}
	put_uleb128(recorder->pending, kind);
	dictionary_flush(recorder->dictionary, kind == ENTRY_REPORT, recorder->pending);
	put_uleb128(recorder->pending, tables->len);
	g_string_append_len(recorder->pending, tables->str, (gssize)tables->len);
	return recorder->pending->len > MOST_CHUNK_BYTES ? -E2BIG : 0;
}

static void write_pending(struct recorder *recorder, GString *out)
{
	if (!recorder->started)
		write_schema(recorder, out);
	recorder->started = true;
	chunk_write(recorder->chunks, recorder->pending, out);
	g_string_truncate(recorder->pending, 0);
}

int recorder_add(struct recorder *recorder, const struct snapshot *snapshot, GString *out)
{
	int error = put_entry(recorder, ENTRY_REPORT, snapshot);

	if (!error)
		write_pending(recorder, out);
	return error;
}

int recorder_add_sample(struct recorder *recorder, const struct snapshot *sample, GString *out)
{
	int error = put_entry(recorder, ENTRY_SAMPLE, sample);

	if (!error && recorder->pending->len > MOST_PENDING_BYTES)
		write_pending(recorder, out);
	return error;
}
