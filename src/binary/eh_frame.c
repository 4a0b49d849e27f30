/* Decodes the headers and pointers of .eh_frame's entries. */
#include "binary/eh_frame.h"

#include <dwarf.h>

/*
 * Real common entries (CIEs) have about 30 bytes. The limit matters because a CIE's program runs
 * again for each function.
 */
#define MAX_COMMON_BYTES 256

static u64 read_value(struct reader *reader, u8 format)
{
	switch (format) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return reader_uint(reader, 8);
	case DW_EH_PE_udata4:
		return reader_uint(reader, 4);
	case DW_EH_PE_sdata4:
		return (s32)reader_uint(reader, 4);
	case DW_EH_PE_udata2:
		return reader_uint(reader, 2);
	case DW_EH_PE_sdata2:
		return (int16_t)reader_uint(reader, 2);
	case DW_EH_PE_uleb128:
		return reader_uleb128(reader);
	case DW_EH_PE_sleb128:
		return reader_sleb128(reader);
	default:
		reader->failed = true;
		return 0;
	}
}

u64 eh_read_pointer(const struct eh_bytes *bytes, struct reader *reader, u8 encoding)
{
	u64 here = bytes->address + (reader->at - bytes->data);
	u64 value = read_value(reader, encoding & 0x0f);

	if ((encoding & 0xf0) == DW_EH_PE_pcrel)
		return here + value;
	if (encoding & 0xf0)
		reader->failed = true;
	return value;
}

bool eh_read_record(const struct eh_bytes *bytes, u64 address, struct eh_record *out)
{
	u64 skipped = address - bytes->address;

	if (skipped >= bytes->size)
		return false;

	struct reader reader = reader_of(bytes->data + skipped, bytes->size - skipped);
	u64 length = reader_uint(&reader, 4);
	const u8 *body = reader_take(&reader, length);

	if (!body || length < 4)
		return false;
	out->body = reader_of(body, length);
	out->next_address = address + 4 + length;

	u64 distance = reader_uint(&out->body, 4);

	out->common_address = distance ? address + 4 - distance : 0;
	return true;
}

static bool read_augmentation(const char *letters, struct reader *body, struct eh_common *out)
{
	if (!*letters)
		return true;
	if (*letters != 'z')
		return false;

	u64 size = reader_uleb128(body);
	const u8 *start = reader_take(body, size);
	struct reader data = reader_of(start, start ? size : 0);

	out->has_augmentation = true;
	out->has_handlers = strchr(letters, 'L');
	while (*++letters) {
		if (*letters == 'R')
			out->pointer_encoding = reader_uint(&data, 1);
		else if (*letters == 'L')
			out->handlers_encoding = reader_uint(&data, 1);
		else if (*letters == 'P')
			read_value(&data, reader_uint(&data, 1) & 0x0f);
		else if (*letters == 'S')
			out->is_signal_frame = true;
		else
			return false;
	}
	return !data.failed;
}

bool eh_read_common(const struct eh_bytes *bytes, u64 address, struct eh_common *out)
{
	struct eh_record record;
	struct reader *body = &record.body;

	if (!eh_read_record(bytes, address, &record) || record.common_address ||
	    reader_left(body) > MAX_COMMON_BYTES)
		return false;

	u8 version = reader_uint(body, 1);
	const char *letters = (const char *)body->at;

	reader_take(body, strnlen(letters, reader_left(body)) + 1);
	*out = (struct eh_common){.code_alignment = reader_uleb128(body)};
	out->data_alignment = reader_sleb128(body);
	out->return_register = version == 1 ? reader_uint(body, 1) : reader_uleb128(body);
	if (body->failed || (version != 1 && version != 3) ||
	    !read_augmentation(letters, body, out))
		return false;
	out->program = *body;
	return !body->failed;
}

/* A stored zero means that there is no handler table, even in a relative encoding. */
static u64 read_handlers(const struct eh_bytes *bytes, struct reader data, u8 encoding)
{
	struct reader plain = data;
	u64 address = eh_read_pointer(bytes, &data, encoding);

	return !data.failed && read_value(&plain, encoding & 0x0f) ? address : 0;
}

bool eh_read_function(const struct eh_bytes *bytes, const struct eh_record *record,
		      const struct eh_common *common, struct eh_function *out)
{
	struct reader body = record->body;

	out->address = eh_read_pointer(bytes, &body, common->pointer_encoding);
	out->size_bytes = read_value(&body, common->pointer_encoding & 0x0f);
	out->handlers_address = 0;
	if (common->has_augmentation) {
		u64 size = reader_uleb128(&body);
		const u8 *start = reader_take(&body, size);

		if (start && common->has_handlers)
			out->handlers_address = read_handlers(bytes, reader_of(start, size),
							      common->handlers_encoding);
	}
	out->program = body;
	return !body.failed && out->size_bytes && out->size_bytes <= UINT32_MAX;
}
