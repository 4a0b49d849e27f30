/*
 * Finds a virtual method from its class's name. A class's typeinfo object points to the name, and
 * its virtual table points to that object. In a library each such pointer is a relocation, so the
 * relocations lead from the name to the methods.
 */
#include "binary/virtual_methods.h"

#include "binary/elf_symbols.h"
#include "binary/unwind_rows.h"

#define MAX_RELOCATION_BYTES (16 * MIB)
#define MAX_CONSTANT_BYTES (64 * MIB)
#define PIECE_BYTES (256 * KIB)
#define MAX_METHODS 32
#define POINTER_BYTES sizeof(u64)

struct relocations {
	const Elf64_Rela *all;
	u64 count;
};

/* The address of a string among the constants, or 0. */
static u64 find_text(struct elf_file *elf, const char *text)
{
	size_t size = strlen(text) + 1;
	g_autofree u8 *piece = g_malloc(PIECE_BYTES + size);
	Elf64_Shdr section;

	if (!elf_file_section(elf, ".rodata", &section))
		return 0;
	for (u64 at = 0; at < MIN(section.sh_size, MAX_CONSTANT_BYTES); at += PIECE_BYTES) {
		u64 length = MIN(section.sh_size - at, PIECE_BYTES + size);

		if (!elf_file_read(elf, section.sh_addr + at, piece, length))
			return 0;
		const u8 *found = memmem(piece, length, text, size);

		if (found)
			return section.sh_addr + at + (found - piece);
	}
	return 0;
}

static const Elf64_Rela *relocation_at(struct relocations relocations, u64 slot)
{
	for (u64 i = 0; i < relocations.count; i++)
		if (relocations.all[i].r_offset == slot)
			return &relocations.all[i];
	return NULL;
}

/* Returns the address in the same file that a relocation points to, or 0. */
static u64 target_of(const Elf64_Rela *relocation)
{
	return relocation && ELF64_R_TYPE(relocation->r_info) == ELF_RELOCATION(RELATIVE)
		       ? relocation->r_addend
		       : 0;
}

/*
 * Returns the address of the first method slot in a class's virtual table, or 0. Other data points
 * to the typeinfo object too, but only in the virtual table is that pointer preceded by a zero word
 * that is not relocated.
 */
static u64 find_table(struct elf_file *elf, struct relocations relocations, const char *class_name)
{
	u64 name = find_text(elf, class_name), type = 0;
	u32 tries = 0;

	for (u64 i = 0; name && !type && i < relocations.count; i++)
		if (target_of(&relocations.all[i]) == name)
			type = relocations.all[i].r_offset - POINTER_BYTES;
	for (u64 i = 0; type && i < relocations.count && tries < MAX_METHODS; i++) {
		u64 slot = relocations.all[i].r_offset, offset_to_top;

		if (target_of(&relocations.all[i]) != type)
			continue;
		tries++;
		if (!relocation_at(relocations, slot - POINTER_BYTES) &&
		    elf_file_read(elf, slot - POINTER_BYTES, &offset_to_top, POINTER_BYTES) &&
		    !offset_to_top)
			return slot + POINTER_BYTES;
	}
	return 0;
}

static bool is_abstract(struct elf_file *elf, u64 slot)
{
	g_autofree char *name = elf_symbols_slot_name(elf, slot);

	return g_strcmp0(name, "__cxa_pure_virtual") == 0;
}

bool virtual_method_find(struct elf_file *elf, const struct virtual_method *method,
			 struct elf_symbol *out)
{
	u64 size_bytes = elf_file_dynamic(elf, DT_RELASZ), offset;

	if (!elf_file_address_to_offset(elf, elf_file_dynamic(elf, DT_RELA), &offset))
		return false;
	g_autofree Elf64_Rela *all = elf_file_load(elf, offset, size_bytes, MAX_RELOCATION_BYTES);
	struct relocations relocations = {all, all ? size_bytes / sizeof(*all) : 0};
	u64 interface = find_table(elf, relocations, method->interface_name);
	u64 table = find_table(elf, relocations, method->class_name);
	u32 seen = 0;

	for (u64 at = 0; interface && table && at < MAX_METHODS * POINTER_BYTES;
	     at += POINTER_BYTES) {
		if (!is_abstract(elf, interface + at) || seen++ < method->number)
			continue;
		u64 address = target_of(relocation_at(relocations, table + at));

		return unwind_function_at(elf, address, out) && out->address == address;
	}
	return false;
}
