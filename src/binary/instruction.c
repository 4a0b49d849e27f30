/* Reads machine code from a file. Each architecture decodes it, in arch/. */
#include "binary/instruction.h"

#define MAX_CODE_BYTES MIB

bool instructions_decode(struct elf_file *elf, const struct elf_symbol *code, GArray *out)
{
	const Elf64_Phdr *segment = elf_file_segment_at(elf, code->address);

	if (!segment || !(segment->p_flags & PF_X) || !code->size_bytes ||
	    code->size_bytes > MAX_CODE_BYTES)
		return false;

	g_autofree u8 *bytes = g_malloc(code->size_bytes);

	return elf_file_read(elf, code->address, bytes, code->size_bytes) &&
	       instructions_decode_bytes(bytes, code->size_bytes, code->address, out);
}

static int compare_addresses(const void *left, const void *right)
{
	const struct instruction *a = left, *b = right;

	return COMPARE(a->address, b->address);
}

bool instructions_find(GArray *code, u64 address, u32 *index)
{
	struct instruction key = {.address = address};

	return g_array_binary_search(code, &key, compare_addresses, index);
}
