/* Decodes the entries of a recording, of any format version, back into snapshots. */
#include "record/chunks.h"
#include "record/file_format_interface.h"
#include "record/schema.h"

/* What the strings, frames and stacks of one recording may take in memory. */
#define MOST_DICTIONARY_BYTES GIB
#define ENTRY_OVERHEAD_BYTES 48

struct decoder {
	struct source_options options;
	struct chunk_reader *chunks;
	GString *payload;
	struct reader rest; /* the unread part of the payload */
	GArray *schemas;    /* struct table_schema */
	GPtrArray *strings, *frames, *stacks;
	s64 dictionary_bytes;
	/*
	 * The tables as decoded so far. Each element is one item, with a u64 cell for each field
	 * that this version knows.
	 */
	GArray *tables[ENTRY_KIND_COUNT][SECTION_COUNT];
};

static void *decoder_open(const struct source_options *options)
{
	struct decoder *decoder = g_new0(struct decoder, 1);

	decoder->options = *options;
	decoder->chunks = chunk_reader_open(options->file);
	decoder->payload = g_string_new(NULL);
	decoder->strings = g_ptr_array_new_with_free_func(g_free);
	decoder->frames = g_ptr_array_new();
	decoder->stacks = g_ptr_array_new();
	for (int kind = 0; kind < ENTRY_KIND_COUNT; kind++)
		for (u32 i = 0; i < SECTION_COUNT; i++)
			decoder->tables[kind][i] = g_array_new(
				FALSE, TRUE, sections[i].shape->field_count * sizeof(u64));
	return decoder;
}

static void decoder_close(void *source)
{
	struct decoder *decoder = source;

	for (int kind = 0; kind < ENTRY_KIND_COUNT; kind++)
		for (u32 i = 0; i < SECTION_COUNT; i++)
			g_array_unref(decoder->tables[kind][i]);
	g_ptr_array_unref(decoder->strings);
	g_ptr_array_unref(decoder->frames);
	g_ptr_array_unref(decoder->stacks);
	g_clear_pointer(&decoder->schemas, g_array_unref);
	g_string_free(decoder->payload, TRUE);
	chunk_reader_close(decoder->chunks);
	g_free(decoder);
}

static const void *entry_at(const GPtrArray *entries, u64 number)
{
	return number && number <= entries->len ? entries->pdata[number - 1] : NULL;
}

static u64 *cell_at(GArray *table, const struct shape *shape, u64 slot, const struct field *field)
{
	return (u64 *)(void *)table->data + slot * shape->field_count + (field - shape->fields);
}

/* Strings are copied into `owner`, unless that is NULL. */
static void set_field(const struct decoder *decoder, const struct column *column, u64 cell,
		      void *item, struct snapshot *owner)
{
	const struct field *field = column->field;

	if (field->type == FIELD_STRING) {
		const char *text = entry_at(decoder->strings, cell);

		field_set_pointer(field, item, owner ? snapshot_string(owner, text) : text);
	} else if (field->type == FIELD_STACK) {
		field_set_pointer(field, item, entry_at(decoder->stacks, cell));
	} else if (field->type == FIELD_ENUM) {
		field_set_number(field, item, column->enum_values[cell % MOST_ENUM_NAMES]);
	} else {
		field_set_number(field, item, (s64)cell);
	}
}

static size_t read_string(struct decoder *decoder, struct reader *reader)
{
	char *text = reader_text(reader);

	g_ptr_array_add(decoder->strings, text);
	return text ? strlen(text) : 0;
}

static size_t read_frame(struct decoder *decoder, struct reader *reader)
{
	const GArray *columns = g_array_index(decoder->schemas, struct table_schema, 0).columns;
	struct frame draft = {0};

	array_for_each(const struct column, column, columns) {
		u64 cell = reader_uleb128(reader);

		if (column->field)
			set_field(decoder, column, cell, &draft, NULL);
	}
	g_ptr_array_add(decoder->frames, (void *)catalog_frame(decoder->options.catalog, &draft));
	/*
	 * The frame's strings take no new memory, but were hashed again. Counting their bytes
	 * against the limit bounds the decoding time too.
	 */
	return sizeof(draft) + (strlen(draft.function ?: "") + strlen(draft.module ?: "") +
				strlen(draft.file ?: "") + strlen(draft.source ?: ""));
}

static size_t read_stack(struct decoder *decoder, struct reader *reader)
{
	const struct frame *frames[MOST_STACK_DEPTH];
	u64 head = reader_uleb128(reader), depth = head >> 1;

	reader->failed |= depth > MOST_STACK_DEPTH;
	for (u32 i = 0; i < depth && !reader->failed; i++) {
		frames[i] = entry_at(decoder->frames, reader_uleb128(reader));
		reader->failed |= !frames[i];
	}
	if (reader->failed)
		return 0;
	g_ptr_array_add(decoder->stacks,
			(void *)catalog_stack(decoder->options.catalog, frames, depth, head & 1));
	return depth * sizeof(frames[0]);
}

static int read_entries(struct decoder *decoder, struct reader *reader,
			size_t (*read_one)(struct decoder *, struct reader *))
{
	for (u64 left = reader_uleb128(reader); left && !reader->failed; left--) {
		decoder->dictionary_bytes += (s64)read_one(decoder, reader) + ENTRY_OVERHEAD_BYTES;
		if (decoder->dictionary_bytes > MOST_DICTIONARY_BYTES)
			return -E2BIG;
	}
	return reader->failed ? -EBADMSG : 0;
}

/* In the next three functions, `table` is NULL for an unknown table, whose data is skipped. */
static int read_removals(struct reader *reader, GArray *table)
{
	u64 slot = table ? table->len : 0;

	for (u64 left = reader_uleb128(reader); left && !reader->failed; left--) {
		u64 gap = reader_uleb128(reader);

		if (!table)
			continue;
		if (gap >= slot)
			return -EBADMSG;
		slot -= gap + 1;
		g_array_remove_index_fast(table, slot);
	}
	return 0;
}

static int read_additions(struct reader *reader, GArray *table, const struct section *section)
{
	u64 count = reader_uleb128(reader);

	if (!reader_take(reader, count))
		return -EBADMSG;
	if (table && table->len + count > section->most_items)
		return -E2BIG;
	if (table)
		g_array_set_size(table, table->len + count);
	return 0;
}

static int read_changes(struct reader *reader, GArray *table, const struct section *section,
			const struct field *field)
{
	u64 count = reader_uleb128(reader), next = 0;
	struct reader gaps = *reader;

	for (u64 i = 0; i < count && !reader->failed; i++)
		reader_uleb128(reader);
	for (u64 i = 0; i < count && !reader->failed; i++) {
		u64 gap = reader_uleb128(&gaps), difference = unzigzag(reader_uleb128(reader));

		if (!table || !field)
			continue;
		if (gap >= table->len - next)
			return -EBADMSG;
		*cell_at(table, section->shape, next + gap, field) += difference;
		next += gap + 1;
	}
	return reader->failed ? -EBADMSG : 0;
}

static int read_tables(struct decoder *decoder, enum entry_kind kind, struct reader *reader)
{
	int error = 0;

	for (u32 i = 1; !error && i < decoder->schemas->len; i++) {
		const struct table_schema *schema =
			&g_array_index(decoder->schemas, struct table_schema, i);
		GArray *table =
			schema->section ? decoder->tables[kind][schema->section - sections] : NULL;

		error = read_removals(reader, table)
				?: read_additions(reader, table, schema->section);
		array_for_each(const struct column, column, schema->columns)
			error = error
					?: read_changes(reader, table, schema->section,
							column->field);
	}
	return error;
}

static void fill_section(const struct decoder *decoder, enum entry_kind kind,
			 const struct section *section, struct snapshot *snapshot)
{
	GArray *table = decoder->tables[kind][section - sections];
	u32 length = section_resize(section, snapshot, table->len);

	array_for_each(const struct table_schema, schema, decoder->schemas) {
		for (u32 slot = 0; schema->section == section && slot < length; slot++) {
			void *item = section_item(section, snapshot, slot);

			array_for_each(const struct column, column, schema->columns)
				if (column->field)
					set_field(decoder, column,
						  *cell_at(table, section->shape, slot,
							   column->field),
						  item, snapshot);
		}
	}
}

static bool is_in_outline(const struct section *section)
{
	const struct shape *shape = section->shape;

	return section->place == PLACE_SNAPSHOT || shape == &process_shape ||
	       shape == &gpu_account_shape || shape == &finding_shape;
}

static struct snapshot *snapshot_of(const struct decoder *decoder, enum entry_kind kind,
				    bool is_outline)
{
	struct snapshot *snapshot = snapshot_new();

	for (u32 i = 0; i < SECTION_COUNT; i++)
		if (!is_outline || is_in_outline(&sections[i]))
			fill_section(decoder, kind, &sections[i], snapshot);
	snapshot_mend(snapshot, decoder->options.catalog);
	return snapshot;
}

static int read_chunk(struct decoder *decoder)
{
	int error = chunk_read(decoder->chunks, decoder->payload);
	struct reader reader = reader_of(decoder->payload->str, decoder->payload->len);

	if (error)
		return error;
	if (!decoder->schemas)
		return schema_read(&reader, &decoder->schemas) ?: read_chunk(decoder);
	decoder->rest = reader;
	return 0;
}

/* In format 1 a chunk is one report, with neither a kind nor a length. */
static int read_entry(struct decoder *decoder, u64 *kind)
{
	struct reader *rest = &decoder->rest;
	bool is_format_1 = decoder->options.version == 1;

	*kind = is_format_1 ? ENTRY_REPORT : reader_uleb128(rest);
	int error = read_entries(decoder, rest, read_string)
			    ?: read_entries(decoder, rest, read_frame)
			    ?: read_entries(decoder, rest, read_stack);
	u64 length = is_format_1 ? reader_left(rest) : reader_uleb128(rest);
	const u8 *bytes = reader_take(rest, length);

	if (error || rest->failed)
		return error ?: -EBADMSG;
	struct reader tables = reader_of(bytes, length);

	if (*kind == ENTRY_REPORT)
		return read_tables(decoder, ENTRY_REPORT, &tables);
	if (*kind != ENTRY_SAMPLE || !decoder->options.samples.take)
		return 0;
	if ((error = read_tables(decoder, ENTRY_SAMPLE, &tables)))
		return error;
	g_autoptr(Snapshot) sample = snapshot_of(decoder, ENTRY_SAMPLE, false);

	decoder->options.samples.take(sample, decoder->options.samples.context);
	return 0;
}

static int decoder_next(void *source, struct stamp *stamp)
{
	struct decoder *decoder = source;
	g_autoptr(GStringChunk) strings = g_string_chunk_new(0);
	struct snapshot head = {.strings = strings};
	u64 kind = ENTRY_SAMPLE;
	int error = 0;

	while (!error && kind != ENTRY_REPORT)
		error = (reader_left(&decoder->rest) ? 0 : read_chunk(decoder))
				?: read_entry(decoder, &kind);
	if (error)
		return error;
	fill_section(decoder, ENTRY_REPORT, &sections[SECTION_SNAPSHOT], &head);
	*stamp = (struct stamp){head.unix_time_ms, head.elapsed_s};
	return 0;
}

static struct snapshot *decoder_snapshot(void *source, bool is_outline)
{
	return snapshot_of(source, ENTRY_REPORT, is_outline);
}

const struct source_kind recorded_source = {decoder_open, decoder_next, decoder_snapshot,
					    decoder_close};
