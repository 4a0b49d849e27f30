/* Reads and checks an ELF file's headers, notes, segments and sections. */
#include "binary/elf_file.h"

#include <sys/stat.h>

#include "base/byte_reader.h"
#include "base/memory_quota.h"

#define MAX_SEGMENTS 256
#define MAX_NOTE_BYTES (16 * KIB)
#define MAX_DYNAMIC_BYTES (64 * KIB)
#define MAX_SECTION_NAME_BYTES (4 * MIB)
#define MAX_BUILD_ID_BYTES 64
#define NOTE_GO_BUILD_ID 4

struct elf_file {
	int fd;
	u64 size_bytes;
	Elf64_Ehdr header;
	Elf64_Phdr *segments;
	Elf64_Dyn *dynamic;
	u32 dynamic_count;
	char *build_id;
	bool has_go_note;

	/* Read on first use. */
	bool sections_tried;
	Elf64_Shdr *sections;
	char *section_names;
	u64 section_name_bytes;
};

static bool is_in_file(const struct elf_file *elf, u64 offset, u64 size)
{
	return offset <= elf->size_bytes && size <= elf->size_bytes - offset;
}

bool elf_file_read_offset(const struct elf_file *elf, u64 offset, void *out, size_t size)
{
	if (!is_in_file(elf, offset, size))
		return false;
	for (size_t done = 0; done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(
			pread(elf->fd, (u8 *)out + done, size - done, offset + done));

		if (got <= 0)
			return false;
		done += got;
	}
	return true;
}

void *elf_file_load(const struct elf_file *elf, u64 offset, u64 size, u64 max_bytes)
{
	if (size > max_bytes || !is_in_file(elf, offset, size) ||
	    !quota_permits((s64)size, OMITTED_SYMBOLS))
		return NULL;

	g_autofree u8 *bytes = g_try_malloc(size + 1);

	if (!bytes || !elf_file_read_offset(elf, offset, bytes, size))
		return NULL;
	bytes[size] = 0;
	return g_steal_pointer(&bytes);
}

static bool is_supported(const Elf64_Ehdr *header)
{
	return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
	       header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB &&
	       header->e_machine == ELF_MACHINE && header->e_phnum <= MAX_SEGMENTS &&
	       (!header->e_phnum || header->e_phentsize == sizeof(Elf64_Phdr));
}

static void read_notes(struct elf_file *elf, u64 offset, u64 size, u64 alignment)
{
	g_autofree u8 *bytes = elf_file_load(elf, offset, size, MAX_NOTE_BYTES);
	struct reader notes = reader_of(bytes, bytes ? size : 0);
	u64 mask = alignment == 8 ? 7 : 3;

	while (reader_left(&notes)) {
		u64 name_bytes = reader_uint(&notes, 4), value_bytes = reader_uint(&notes, 4);
		u32 type = reader_uint(&notes, 4);
		const char *name = (const char *)reader_take(&notes, name_bytes);

		reader_take(&notes, -(sizeof(Elf64_Nhdr) + name_bytes) & mask);
		const u8 *value = reader_take(&notes, value_bytes);

		if (notes.failed)
			return;
		if (type == NOTE_GO_BUILD_ID && strcmp(name, "Go") == 0)
			elf->has_go_note = true;
		if (type == NT_GNU_BUILD_ID && strcmp(name, "GNU") == 0 && !elf->build_id &&
		    value_bytes >= 2 && value_bytes <= MAX_BUILD_ID_BYTES)
			elf->build_id = elf_hex(value, value_bytes);
		reader_take(&notes, -value_bytes & mask);
	}
}

char *elf_hex(const u8 *bytes, size_t size)
{
	GString *text = g_string_sized_new(2 * size);

	for (size_t i = 0; i < size; i++)
		g_string_append_printf(text, "%02x", bytes[i]);
	return g_string_free(text, FALSE);
}

static void read_dynamic(struct elf_file *elf)
{
	const Elf64_Phdr *segment = elf_file_segment(elf, PT_DYNAMIC);

	if (!segment)
		return;
	elf->dynamic = elf_file_load(elf, segment->p_offset, segment->p_filesz, MAX_DYNAMIC_BYTES);
	while (elf->dynamic && elf->dynamic_count < segment->p_filesz / sizeof(Elf64_Dyn) &&
	       elf->dynamic[elf->dynamic_count].d_tag != DT_NULL)
		elf->dynamic_count++;
}

static int read_headers(struct elf_file *elf, bool is_debug)
{
	Elf64_Ehdr *header = &elf->header;
	struct stat status;
	Elf64_Shdr note;

	if (fstat(elf->fd, &status) < 0)
		return -errno;
	elf->size_bytes = status.st_size;
	if (!elf_file_read_offset(elf, 0, header, sizeof(*header)) || !is_supported(header) ||
	    (!is_debug && header->e_type != ET_EXEC && header->e_type != ET_DYN))
		return -ENOEXEC;
	elf->segments = elf_file_load(elf, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr),
				      MAX_SEGMENTS * sizeof(Elf64_Phdr));
	if (!elf->segments)
		return -ENOEXEC;
	for (const Elf64_Phdr *at = elf->segments; at < elf->segments + header->e_phnum; at++)
		if (at->p_type == PT_NOTE)
			read_notes(elf, at->p_offset, at->p_filesz, at->p_align);
	if (!elf->build_id && elf_file_section(elf, ".note.gnu.build-id", &note))
		read_notes(elf, note.sh_offset, note.sh_size, note.sh_addralign);
	read_dynamic(elf);
	return 0;
}

static int open_as(int fd, bool is_debug, struct elf_file **out)
{
	struct elf_file *elf = g_new0(struct elf_file, 1);

	elf->fd = fd;
	int error = read_headers(elf, is_debug);

	if (error)
		elf_file_close(elf);
	else
		*out = elf;
	return error;
}

int elf_file_open(int fd, struct elf_file **out)
{
	return open_as(fd, false, out);
}

int elf_file_open_debug(int fd, struct elf_file **out)
{
	return open_as(fd, true, out);
}

void elf_file_trim(struct elf_file *elf)
{
	g_clear_pointer(&elf->sections, g_free);
	g_clear_pointer(&elf->section_names, g_free);
	elf->sections_tried = false;
}

void elf_file_close(struct elf_file *elf)
{
	if (!elf)
		return;
	elf_file_trim(elf);
	close_fd(&elf->fd);
	g_free(elf->segments);
	g_free(elf->dynamic);
	g_free(elf->build_id);
	g_free(elf);
}

int elf_file_fd(const struct elf_file *elf)
{
	return elf->fd;
}

const char *elf_file_build_id(const struct elf_file *elf)
{
	return elf->build_id;
}

u64 elf_file_entry(const struct elf_file *elf)
{
	return elf->header.e_entry;
}

bool elf_file_is_static(const struct elf_file *elf)
{
	return !elf_file_segment(elf, PT_INTERP) &&
	       (elf->header.e_type == ET_EXEC || elf_file_dynamic(elf, DT_FLAGS_1) & DF_1_PIE);
}

bool elf_file_is_go(const struct elf_file *elf)
{
	if (elf->has_go_note)
		return true;

	/*
	 * Go's `-buildid=` flag omits the note. The sections are loaded into a copy, because `elf`
	 * is const.
	 */
	struct elf_file copy = {
		.fd = elf->fd, .size_bytes = elf->size_bytes, .header = elf->header};
	Elf64_Shdr section;
	bool found = elf_file_section(&copy, ".go.buildinfo", &section);

	elf_file_trim(&copy);
	return found;
}

u64 elf_file_dynamic(const struct elf_file *elf, s64 tag)
{
	for (u32 i = 0; i < elf->dynamic_count; i++)
		if (elf->dynamic[i].d_tag == tag)
			return elf->dynamic[i].d_un.d_val;
	return 0;
}

const Elf64_Phdr *elf_file_segment(const struct elf_file *elf, u32 type)
{
	for (u32 i = 0; i < elf->header.e_phnum; i++)
		if (elf->segments[i].p_type == type)
			return &elf->segments[i];
	return NULL;
}

const Elf64_Phdr *elf_file_segment_at(const struct elf_file *elf, u64 address)
{
	for (u32 i = 0; i < elf->header.e_phnum; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];

		if (segment->p_type == PT_LOAD && address >= segment->p_vaddr &&
		    address - segment->p_vaddr < segment->p_filesz &&
		    is_in_file(elf, segment->p_offset, address - segment->p_vaddr + 1))
			return segment;
	}
	return NULL;
}

bool elf_file_address_to_offset(const struct elf_file *elf, u64 address, u64 *offset)
{
	const Elf64_Phdr *segment = elf_file_segment_at(elf, address);

	if (segment)
		*offset = address - segment->p_vaddr + segment->p_offset;
	return segment;
}

static const Elf64_Phdr *code_segment_at(const struct elf_file *elf, u64 offset, u64 alignment)
{
	for (u32 i = 0; i < elf->header.e_phnum; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];

		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
		    offset >= (segment->p_offset & -alignment) &&
		    offset < segment->p_offset + segment->p_filesz)
			return segment;
	}
	return NULL;
}

bool elf_file_offset_to_address(const struct elf_file *elf, u64 offset, u64 *address)
{
	const Elf64_Phdr *segment =
		code_segment_at(elf, offset, 1) ?: code_segment_at(elf, offset, PAGE_BYTES);

	if (segment)
		*address = offset - segment->p_offset + segment->p_vaddr;
	return segment;
}

bool elf_file_read(struct elf_file *elf, u64 address, void *out, size_t size)
{
	const Elf64_Phdr *segment = elf_file_segment_at(elf, address);

	if (!segment)
		return false;

	u64 skipped = address - segment->p_vaddr;

	return size <= segment->p_filesz - skipped &&
	       elf_file_read_offset(elf, segment->p_offset + skipped, out, size);
}

static bool load_sections(struct elf_file *elf)
{
	const Elf64_Ehdr *header = &elf->header;

	if (elf->sections_tried)
		return elf->section_names;
	elf->sections_tried = true;
	if (header->e_shentsize != sizeof(Elf64_Shdr) || header->e_shstrndx >= header->e_shnum)
		return false;
	elf->sections = elf_file_load(elf, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr),
				      UINT16_MAX * sizeof(Elf64_Shdr));
	if (!elf->sections)
		return false;

	const Elf64_Shdr *names = &elf->sections[header->e_shstrndx];

	elf->section_name_bytes = names->sh_size;
	elf->section_names =
		elf_file_load(elf, names->sh_offset, names->sh_size, MAX_SECTION_NAME_BYTES);
	return elf->section_names;
}

bool elf_file_section_at(struct elf_file *elf, u32 index, Elf64_Shdr *out)
{
	if (!load_sections(elf) || index >= elf->header.e_shnum)
		return false;
	*out = elf->sections[index];
	return out->sh_type != SHT_NOBITS && out->sh_size &&
	       is_in_file(elf, out->sh_offset, out->sh_size);
}

bool elf_file_section(struct elf_file *elf, const char *name, Elf64_Shdr *out)
{
	if (!load_sections(elf))
		return false;
	for (u32 i = 0; i < elf->header.e_shnum; i++)
		if (elf->sections[i].sh_name < elf->section_name_bytes &&
		    strcmp(elf->section_names + elf->sections[i].sh_name, name) == 0)
			return elf_file_section_at(elf, i, out);
	return false;
}
