/* Reads a recording's schema, and finds our field for each of its columns. */
#include "record/schema.h"

char *reader_text(struct reader *reader)
{
	u64 length = reader_uleb128(reader);
	const u8 *bytes = reader_take(reader, length <= MOST_STRING_BYTES ? length : UINT64_MAX);

	return reader->failed ? NULL : g_strndup((const char *)bytes, length);
}

static int read_column(struct reader *reader, const struct shape *shape, struct column *column)
{
	g_autofree char *name = reader_text(reader);
	const struct field *field = shape ? shape_field(shape, name) : NULL;
	u64 kind = reader_uleb128(reader);
	u64 decimals = reader_uleb128(reader);
	u64 name_count = reader_uleb128(reader);

	if (name_count > MOST_ENUM_NAMES)
		return -EBADMSG;
	if (field && (kind != cell_kind_of(field) || decimals != field->decimals))
		field = NULL;
	column->field = field;
	for (u32 i = 0; i < name_count; i++) {
		g_autofree char *value = reader_text(reader);

		if (!field || reader->failed)
			continue;

		int index = name_index(field->names, (int)field->name_count, value);

		if (index < 0)
			return -EPROTONOSUPPORT;
		column->enum_values[i] = index;
	}
	return reader->failed ? -EBADMSG : 0;
}

/* If the schema lists a table twice, the second is treated as unknown. */
static const struct section *claim_section(const GArray *tables, const char *name)
{
	const struct section *section = NULL;

	for (u32 i = 0; i < SECTION_COUNT; i++)
		if (g_strcmp0(sections[i].name, name) == 0)
			section = &sections[i];
	array_for_each(const struct table_schema, table, tables)
		if (table->section == section)
			return NULL;
	return section;
}

static int read_table(struct reader *reader, GArray *tables)
{
	g_autofree char *name = reader_text(reader);
	u64 column_count = reader_uleb128(reader);
	bool is_frames = !tables->len;

	if (column_count > MOST_COLUMNS || is_frames != (g_strcmp0(name, FRAMES_TABLE) == 0))
		return -EBADMSG;

	struct table_schema table = {claim_section(tables, name), array_new(struct column)};
	const struct shape *shape = is_frames       ? &frame_shape
				    : table.section ? table.section->shape
						    : NULL;
	int error = reader->failed || !column_count ? -EBADMSG : 0;

	g_array_set_size(table.columns, column_count);
	g_array_append_val(tables, table);
	array_for_each(struct column, column, table.columns)
		error = error ?: read_column(reader, shape, column);
	return error;
}

static void table_schema_clear(void *table)
{
	g_array_unref(((struct table_schema *)table)->columns);
}

int schema_read(struct reader *reader, GArray **out)
{
	g_autoptr(GArray) tables = array_new(struct table_schema);
	u64 table_count = reader_uleb128(reader);
	int error = table_count && table_count <= MOST_TABLES ? 0 : -EBADMSG;

	g_array_set_clear_func(tables, table_schema_clear);
	for (u32 i = 0; !error && i < table_count; i++)
		error = read_table(reader, tables);
	if (!error)
		*out = g_steal_pointer(&tables);
	return error;
}
