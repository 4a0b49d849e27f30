/* Writes the opcodes of Python's pickle format. */
#include "output/pickle.h"

#include "output/export.h"

void pickle_begin(GString *out)
{
	g_string_append(out, "\x80\x04");
}

void pickle_end(GString *out)
{
	g_string_append_c(out, '.');
}

void pickle_open_list(GString *out)
{
	g_string_append(out, "](");
}

void pickle_close_list(GString *out)
{
	g_string_append_c(out, 'e');
}

void pickle_open_dict(GString *out)
{
	g_string_append(out, "}(");
}

void pickle_close_dict(GString *out)
{
	g_string_append_c(out, 'u');
}

static void append_little_endian(GString *out, u64 value, u32 size)
{
	for (u32 i = 0; i < size; i++)
		g_string_append_c(out, (char)(value >> 8 * i));
}

/* Encodes the integer in as many bytes as Python itself would use for a size or an address. */
void pickle_integer(GString *out, s64 value)
{
	u32 size = value == (s32)value ? 4 : value >= 0 && !(value >> 47) ? 6 : 8;

	g_string_append_c(out, size == 4 ? 'J' : '\x8a');
	if (size > 4)
		g_string_append_c(out, (char)size);
	append_little_endian(out, value, size);
}

void pickle_flag(GString *out, bool value)
{
	g_string_append_c(out, value ? '\x88' : '\x89');
}

void pickle_text(GString *out, const char *raw)
{
	g_autofree char *text = export_printable(raw);

	g_string_append_c(out, 'X');
	append_little_endian(out, strlen(text), 4);
	g_string_append(out, text);
}

void pickle_pair(GString *out)
{
	g_string_append_c(out, '\x86');
}
