/* Reads and validates simple CPython objects: strings, bytes and line number tables. */
#include "runtime/cpython/object.h"

#include "base/byte_reader.h"

/*
 * A free-threaded build has one count for the object's own thread, and a signed one for the others.
 * Classes, code, modules and most functions have a deferred count: a large constant is added, and
 * references from frames are left out. Only the collector
 * frees such an object, so it is alive whatever the rest of its count is.
 */
u32 cpython_split_references(const u64 *words, s32 in_threads)
{
	u32 local = words[CPYTHON_LOCAL_COUNT / 8] >> CPYTHON_LOCAL_COUNT % 8 * 8;
	s64 count = (s64)local + in_threads +
		    ((s64)words[CPYTHON_SHARED_COUNT / 8] >> CPYTHON_SHARED_FLAG_BITS);

	if (local == CPYTHON_LOCAL_IMMORTAL)
		return CPYTHON_IMMORTAL_COUNT;
	if (ABS(count - CPYTHON_DEFERRED_COUNT) <= UINT32_MAX)
		return MAX(count - CPYTHON_DEFERRED_COUNT, 1);
	return count > 0 && count <= UINT32_MAX ? count : 0;
}

u32 cpython_read_references(const struct cpython_layout *layout, const struct remote *from,
			    u64 address)
{
	u64 words[CPYTHON_MAX_START_WORDS];

	return remote_read(from, address, words, cpython_offset(layout, CPYTHON_HEADER_BYTES))
		       ? cpython_references(layout, words)
		       : 0;
}

static bool read_size(const struct cpython_layout *layout, const struct remote *from, u64 address,
		      u64 type_flag, u64 *size)
{
	u32 extra = layout->stack.object_extra;
	u64 words[CPYTHON_MAX_START_WORDS], flags;
	const u64 *type = &words[extra / 8 + 1];

	if (!remote_read(from, address, words, 3 * sizeof(u64) + extra) ||
	    !cpython_references(layout, words) ||
	    !remote_read(from, *type + extra + CPYTHON_TYPE_FLAGS, &flags, sizeof(flags)))
		return false;
	*size = type[1];
	return flags & type_flag;
}

static void append_character(GString *out, u32 character)
{
	/* Python stores the non-UTF-8 bytes of a file name as surrogates (surrogateescape). */
	if (character >= 0xdc80 && character <= 0xdcff)
		g_string_append_c(out, (char)character);
	else
		g_string_append_unichar(out, character && g_unichar_validate(character) ? character
											: 0xfffd);
}

char *cpython_read_string(const struct cpython_layout *layout, const struct remote *from,
			  u64 address, u32 max_characters)
{
	u64 size;
	u16 state;

	if (!read_size(layout, from, address, CPYTHON_FLAG_STRING, &size) ||
	    !remote_read(from, address + cpython_offset(layout, CPYTHON_STRING_STATE), &state,
			 sizeof(state)))
		return NULL;
	struct string_form form = cpython_string_form(layout, state);
	u32 width = form.character_bytes, length = MIN(size, max_characters);
	u64 text = address + (form.is_compact && form.is_ascii ? layout->stack.ascii_text
							       : layout->compact_text);

	if ((width != 1 && width != 2 && width != 4) ||
	    (!form.is_compact && !remote_read(from, text, &text, sizeof(text))))
		return NULL;
	g_autofree u8 *units = g_malloc(length * width + 1);

	if (length && !remote_read(from, text, units, length * width))
		return NULL;
	struct reader reader = reader_of(units, length * width);
	GString *out = g_string_sized_new(length);

	while (reader_left(&reader))
		append_character(out, reader_uint(&reader, width));
	return g_string_free(out, FALSE);
}

GBytes *cpython_read_bytes(const struct cpython_layout *layout, const struct remote *from,
			   u64 address, u32 max_bytes)
{
	u64 size;

	if (!read_size(layout, from, address, CPYTHON_FLAG_BYTES, &size) || size > max_bytes)
		return NULL;
	g_autofree u8 *data = g_malloc(size);

	if (size &&
	    !remote_read(from, address + cpython_offset(layout, CPYTHON_BYTES_DATA), data, size))
		return NULL;
	return g_bytes_new_take(g_steal_pointer(&data), size);
}

/* The 3.9 line table: pairs of a bytecode increment and a line increment. */
static s64 line_in_steps(struct reader *table, s64 line, s64 position_bytes)
{
	while (reader_left(table) && (position_bytes -= (s64)reader_uint(table, 1)) >= 0)
		line += (int8_t)reader_uint(table, 1);
	return line;
}

/* The 3.10 line table: pairs of a bytecode range's length and a line increment. */
static s64 line_in_ranges(struct reader *table, s64 line, s64 position_bytes)
{
	while (reader_left(table)) {
		position_bytes -= (s64)reader_uint(table, 1);
		int8_t change = (int8_t)reader_uint(table, 1);

		if (change != INT8_MIN)
			line += change;
		if (position_bytes < 0)
			return change == INT8_MIN ? 0 : line;
	}
	return 0;
}

/* Reads a varint that has six bits per byte, and the sign in its lowest bit. */
static s64 read_line_change(struct reader *table)
{
	u64 value = 0, byte = 0x40;

	for (unsigned shift = 0; byte & 0x40 && shift < 36; shift += 6) {
		byte = reader_uint(table, 1);
		value |= (byte & 0x3f) << shift;
	}
	return value & 1 ? -(s64)(value >> 1) : (s64)(value >> 1);
}

/*
 * The line table from 3.11. Each entry starts with a byte that has its top bit set and holds the
 * entry's form and length. Column numbers are skipped.
 */
static s64 line_in_locations(struct reader *table, s64 line, s64 position_bytes)
{
	enum {
		SAME_LINE = 10,
		NO_COLUMNS = 13,
		LONG_FORM = 14,
		NO_LOCATION = 15,
	};

	while (reader_left(table)) {
		u8 head = reader_uint(table, 1), form = head >> 3 & 15;

		if (!(head & 0x80))
			continue;
		if (form == NO_COLUMNS || form == LONG_FORM)
			line += read_line_change(table);
		else if (form >= SAME_LINE && form < NO_COLUMNS)
			line += form - SAME_LINE;
		position_bytes -= 2 * ((head & 7) + 1);
		if (position_bytes < 0)
			return form == NO_LOCATION ? 0 : line;
	}
	return 0;
}

u32 cpython_line_at(u32 minor, GBytes *table, s32 first_line, s32 position_bytes)
{
	struct reader reader = reader_of(g_bytes_get_data(table, NULL), g_bytes_get_size(table));
	s64 line = position_bytes < 0 ? first_line
		   : minor >= 11      ? line_in_locations(&reader, first_line, position_bytes)
		   : minor == 10      ? line_in_ranges(&reader, first_line, position_bytes)
				      : line_in_steps(&reader, first_line, position_bytes);

	return line > 0 && line <= INT32_MAX ? line : 0;
}
