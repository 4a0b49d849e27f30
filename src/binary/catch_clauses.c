/*
 * Reads a function's table in .gcc_except_table. Each range of calls has a chain of actions, and an
 * action that catches has the number of a type.
 */
#include "binary/catch_clauses.h"

#include <dwarf.h>

#include "binary/eh_frame.h"
#include "binary/elf_symbols.h"
#include "binary/unwind_rows.h"

/* An exception table does not record its own length, so at most this much is read. */
#define MAX_TABLE_BYTES (256 * KIB)
#define MAX_ACTIONS 32
/* In position-independent code, a type is stored as the offset to a slot that the loader fills. */
#define TYPE_ENCODING (DW_EH_PE_indirect | DW_EH_PE_pcrel | DW_EH_PE_sdata4)

static struct eh_bytes load_table(struct elf_file *elf, u64 address)
{
	const Elf64_Phdr *segment = elf_file_segment_at(elf, address);
	u64 offset;

	if (!segment || !elf_file_address_to_offset(elf, address, &offset))
		return (struct eh_bytes){0};
	u64 size = MIN(segment->p_filesz - (address - segment->p_vaddr), MAX_TABLE_BYTES);
	const u8 *data = elf_file_load(elf, offset, size, MAX_TABLE_BYTES);

	return (struct eh_bytes){data, data ? size : 0, address};
}

static struct reader reader_from(const struct eh_bytes *table, u64 position)
{
	struct reader reader = reader_of(table->data, table->size);

	reader_take(&reader, position);
	return reader;
}

/* The position of the first action for the call at `offset` in the function, or 0. */
static u64 find_actions(const struct eh_bytes *table, struct reader *reader, u64 offset)
{
	u8 encoding = reader_uint(reader, 1);
	u64 size = reader_uleb128(reader);
	const u8 *start = reader_take(reader, size);
	struct reader calls = reader_of(start, start ? size : 0);

	while (reader_left(&calls) && !calls.failed) {
		u64 first = eh_read_pointer(table, &calls, encoding);
		u64 length = eh_read_pointer(table, &calls, encoding);

		eh_read_pointer(table, &calls, encoding); /* skip the landing pad */
		u64 action = reader_uleb128(&calls);

		if (!calls.failed && offset - first < length)
			return action ? reader->at - table->data + action - 1 : 0;
	}
	return 0;
}

static void add_type(struct elf_file *elf, const struct eh_bytes *table, u64 position, GString *out)
{
	struct reader reader = reader_from(table, position);
	s32 distance = (s32)reader_uint(&reader, sizeof(distance));
	g_autofree char *name =
		distance ? elf_symbols_slot_name(elf, table->address + position + distance) : NULL;

	if (name)
		g_string_append_printf(out, "%s ", name);
}

static void add_types(struct elf_file *elf, const struct eh_bytes *table, u64 offset, GString *out)
{
	struct reader reader = reader_from(table, 0);
	u8 landing_encoding = reader_uint(&reader, 1), type_encoding = reader_uint(&reader, 1);
	u64 types_end = reader_uleb128(&reader);

	if (reader.failed || landing_encoding != DW_EH_PE_omit || type_encoding != TYPE_ENCODING)
		return;
	types_end += reader.at - table->data;
	u64 position = find_actions(table, &reader, offset);

	for (int i = 0; position && i < MAX_ACTIONS; i++) {
		reader = reader_from(table, position);
		s64 type = reader_sleb128(&reader);
		u64 here = reader.at - table->data, distance = reader_sleb128(&reader);

		if (reader.failed)
			return;
		if (type > 0)
			add_type(elf, table, types_end - type * sizeof(s32), out);
		position = distance ? here + distance : 0;
	}
}

char *catch_clauses_at(struct elf_file *elf, u64 address)
{
	GString *types = g_string_new(" ");
	u64 function_address, table_address = unwind_handlers_at(elf, address, &function_address);

	if (table_address) {
		struct eh_bytes table = load_table(elf, table_address);

		add_types(elf, &table, address - function_address, types);
		g_free((void *)table.data);
	}
	return g_string_free(types, FALSE);
}
