/* Machine code: the input is the body of one function. */
#include "../unit/memory_elf.h"
#include "binary/infer_unwind_rules.h"
#include "binary/probe_site.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

struct head {
	Elf64_Ehdr header;
	Elf64_Phdr segment;
};

static struct elf_file *wrap(const u8 *code, size_t size)
{
	g_autoptr(GByteArray) file = g_byte_array_new();
	struct head head = {
		.header = {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB},
			   .e_type = ET_DYN,
			   .e_machine = EM_X86_64,
			   .e_phoff = offsetof(struct head, segment),
			   .e_phentsize = sizeof(Elf64_Phdr),
			   .e_phnum = 1},
		.segment = {.p_type = PT_LOAD, .p_flags = PF_X, .p_filesz = sizeof(head) + size},
	};

	g_byte_array_append(file, (const u8 *)&head, sizeof(head));
	g_byte_array_append(file, code, size);
	return elf_of_bytes(file->data, file->len);
}

static void check_row(u64 offset, const struct unwind_rule *rule, void *next_offset)
{
	g_assert(offset >= *(u64 *)next_offset && rule->cfa_offset >= 0);
	*(u64 *)next_offset = offset + 1;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	auto_elf *elf = wrap(data, size);
	struct elf_symbol function = {sizeof(struct head), size};
	g_autoptr(GArray) returns = array_new(u64);
	g_autoptr(GArray) entries = array_new(u64);
	struct probe_site site;
	u64 next_offset = 0;

	unwind_code_infer(elf, &function, entries, check_row, &next_offset);
	g_assert(next_offset <= size);
	if (probe_site_entry(elf, &function, size % 8, size & 8, &site) == 0)
		g_assert(site.file_offset - function.address < size);
	probe_site_returns(elf, &function, returns);
	array_for_each(u64, offset, returns) {
		u64 at = *offset - function.address;

		g_assert(at < size);
		g_assert(memchr(data + at, 0xc3, size - at) || memchr(data + at, 0xc2, size - at));
	}
	return 0;
}
