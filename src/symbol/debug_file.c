/* Finds a binary's separate debug file by build id or debug link, and loads its DWARF. */
#include "symbol/debug_file.h"

#include "base/memory_quota.h"

#include <sys/stat.h>
#include <zlib.h>

#define DEBUG_FOLDER "/usr/lib/debug"
#define MAX_DWARF_BYTES GIB
/* Loaded debug information, with libdw's tables, takes about this many times its own size. */
#define LOADED_TIMES 3
#define MAX_FILE_BYTES (64 * GIB)
#define MAX_CHECKSUM_BYTES GIB
#define MAX_LINK_BYTES (8 * KIB)
#define CHUNK_BYTES (256 * KIB)

/*
 * libdw is given an in-memory ELF image that has only these sections. As a result, a file that
 * changes on disk cannot crash or mislead libdw, variable locations use no memory, and libdw sees
 * no debug link that it would follow outside the target's root.
 */
static const char wanted[][20] = {
	".debug_info",     ".debug_abbrev", ".debug_str",  ".debug_line",        ".debug_line_str",
	".debug_rnglists", ".debug_ranges", ".debug_addr", ".debug_str_offsets", ".debug_types",
};

struct image_head {
	Elf64_Ehdr header;
	Elf64_Shdr sections[2 + G_N_ELEMENTS(wanted)];
	char no_name[8];
	char names[G_N_ELEMENTS(wanted)][sizeof(wanted[0])];
};

struct debug_image {
	struct image_head *head;
	Elf *elf;
	Dwarf *dwarf;
};

struct debug_file {
	struct elf_file *binary, *separate;
	const char *binary_path;
	char *separate_path;
	struct root *root;
	struct debug_image main, shared;
};

/* Aligns what follows for a compression header. */
static u64 padded(u64 size)
{
	return (size + 7) & ~7ULL;
}

static u64 unpacked_size(struct elf_file *elf, const Elf64_Shdr *section)
{
	Elf64_Chdr packed;

	if (section->sh_flags & SHF_COMPRESSED &&
	    elf_file_read_offset(elf, section->sh_offset, &packed, sizeof(packed)))
		return MAX(packed.ch_size, section->sh_size);
	return section->sh_size;
}

/*
 * Lists the wanted sections in `head`, still with their offsets in the file. Returns the size of
 * the in-memory ELF image, or a negative errno.
 */
static s64 plan_image(struct elf_file *elf, struct image_head *head)
{
	u64 size = sizeof(*head), cost_bytes = 0;
	Elf64_Shdr section;

	*head = (struct image_head){
		.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
				       EV_CURRENT},
			   .e_type = ET_DYN,
			   .e_machine = ELF_MACHINE,
			   .e_version = EV_CURRENT,
			   .e_ehsize = sizeof(Elf64_Ehdr),
			   .e_shoff = offsetof(struct image_head, sections),
			   .e_shentsize = sizeof(Elf64_Shdr),
			   .e_shnum = 2,
			   .e_shstrndx = 1},
		.sections[1] = {.sh_type = SHT_STRTAB,
				.sh_offset = offsetof(struct image_head, no_name),
				.sh_size = sizeof(head->no_name) + sizeof(head->names)},
	};
	memcpy(head->names, wanted, sizeof(wanted));
	for (u32 i = 0; i < G_N_ELEMENTS(wanted); i++) {
		if (!elf_file_section(elf, wanted[i], &section))
			continue;

		u64 unpacked = unpacked_size(elf, &section);

		if (unpacked > MAX_DWARF_BYTES - cost_bytes)
			return -EFBIG;
		cost_bytes += unpacked;
		size += padded(section.sh_size);
		head->sections[head->header.e_shnum++] = (Elf64_Shdr){
			.sh_name = sizeof(head->no_name) + i * sizeof(wanted[0]),
			.sh_type = SHT_PROGBITS,
			.sh_flags = section.sh_flags & SHF_COMPRESSED,
			.sh_offset = section.sh_offset,
			.sh_size = section.sh_size,
			.sh_addralign = 1,
		};
	}
	if (!quota_permits((s64)cost_bytes * LOADED_TIMES, OMITTED_SYMBOLS))
		return -ENOMEM;
	return cost_bytes ? (s64)size : -ENOENT;
}

static int image_load(struct debug_image *image, struct elf_file *elf)
{
	struct image_head plan;
	s64 size = plan_image(elf, &plan);
	u64 offset = sizeof(plan);

	if (size < 0)
		return size;
	/* The extra zeros at the end terminate any string that the file left unterminated. */
	image->head = g_try_malloc0(size + sizeof(u64));
	if (!image->head)
		return -EFBIG;
	*image->head = plan;
	for (u32 i = 2; i < plan.header.e_shnum; i++) {
		Elf64_Shdr *section = &image->head->sections[i];

		if (!elf_file_read_offset(elf, section->sh_offset, (u8 *)image->head + offset,
					  section->sh_size))
			return -EIO;
		section->sh_offset = offset;
		offset += padded(section->sh_size);
	}
	elf_version(EV_CURRENT);
	image->elf = elf_memory((char *)image->head, size);
	image->dwarf = image->elf ? dwarf_begin_elf(image->elf, DWARF_C_READ, NULL) : NULL;
	return image->dwarf ? 0 : -ENOEXEC;
}

static void image_clear(struct debug_image *image)
{
	dwarf_end(image->dwarf);
	elf_end(image->elf);
	g_free(image->head);
}

/* What a debug file must match: a build id, or failing that, a checksum. */
struct identity {
	const char *build_id;
	u32 checksum;
};

static bool has_checksum(struct elf_file *elf, u32 expected)
{
	g_autofree u8 *chunk = g_malloc(CHUNK_BYTES);
	struct stat status;
	u32 checksum = 0;

	if (fstat(elf_file_fd(elf), &status) < 0 || status.st_size > MAX_CHECKSUM_BYTES)
		return false;
	for (s64 offset = 0; offset < status.st_size; offset += CHUNK_BYTES) {
		size_t size = MIN(status.st_size - offset, CHUNK_BYTES);

		if (!elf_file_read_offset(elf, offset, chunk, size))
			return false;
		checksum = crc32(checksum, chunk, size);
	}
	return checksum == expected;
}

/* Opens the first of `paths` whose file matches `identity`. */
static struct elf_file *open_first(struct root *root, GPtrArray *paths,
				   const struct identity *identity, char **found_path)
{
	for (u32 i = 0; i < paths->len; i++) {
		int fd = root_open_file(root, paths->pdata[i], MAX_FILE_BYTES, true);
		struct elf_file *elf;

		if (fd < 0 || elf_file_open_debug(fd, &elf) < 0)
			continue;
		if (identity->build_id ? g_strcmp0(elf_file_build_id(elf), identity->build_id) == 0
				       : has_checksum(elf, identity->checksum)) {
			*found_path = g_strdup(paths->pdata[i]);
			return elf;
		}
		elf_file_close(elf);
	}
	return NULL;
}

static GPtrArray *paths_by_build_id(const char *id)
{
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

	if (id)
		g_ptr_array_add(paths, g_strdup_printf(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", id,
						       id + 2));
	return paths;
}

/*
 * Loads a section with a file name and at least four more bytes. The caller frees it. May be NULL.
 */
static char *load_link(struct elf_file *elf, const char *name, u64 *size)
{
	Elf64_Shdr section;

	if (!elf_file_section(elf, name, &section))
		return NULL;

	g_autofree char *link =
		elf_file_load(elf, section.sh_offset, section.sh_size, MAX_LINK_BYTES);

	*size = section.sh_size;
	return link && strlen(link) + 1 + 4 <= *size ? g_steal_pointer(&link) : NULL;
}

static void find_separate(struct debug_file *debug)
{
	struct identity identity = {.build_id = elf_file_build_id(debug->binary)};
	g_autoptr(GPtrArray) paths = paths_by_build_id(identity.build_id);
	g_autofree char *folder = g_path_get_dirname(debug->binary_path);
	u64 size;
	g_autofree char *link = load_link(debug->binary, ".gnu_debuglink", &size);

	if (link) {
		memcpy(&identity.checksum, link + size - 4, 4);
		g_ptr_array_add(paths, g_build_filename(folder, link, NULL));
		g_ptr_array_add(paths, g_build_filename(folder, ".debug", link, NULL));
		g_ptr_array_add(paths, g_build_filename(DEBUG_FOLDER, folder, link, NULL));
	}
	debug->separate = open_first(debug->root, paths, &identity, &debug->separate_path);
}

/* dwz moves the DWARF that several binaries share, mostly names, to another file. Load that too. */
static void load_shared(struct debug_file *debug, struct elf_file *elf, const char *path)
{
	u64 size;
	g_autofree char *link = load_link(elf, ".gnu_debugaltlink", &size);

	if (!link)
		return;

	size_t name_bytes = strlen(link) + 1;
	g_autofree char *id = elf_hex((u8 *)link + name_bytes, size - name_bytes);
	g_autofree char *folder = g_path_get_dirname(path), *found_path = NULL;
	g_autoptr(GPtrArray) paths = paths_by_build_id(id);

	g_ptr_array_add(paths, g_build_filename(link[0] == '/' ? "/" : folder, link, NULL));

	struct elf_file *shared =
		open_first(debug->root, paths, &(struct identity){.build_id = id}, &found_path);

	if (shared && image_load(&debug->shared, shared) == 0)
		dwarf_setalt(debug->main.dwarf, debug->shared.dwarf);
	elf_file_close(shared);
}

struct debug_file *debug_file_open(struct elf_file *elf, const char *path, struct root *root)
{
	struct debug_file *debug = g_new(struct debug_file, 1);
	Elf64_Shdr section;

	*debug = (struct debug_file){.binary = elf, .binary_path = path, .root = root};
	if (root && !elf_file_section(elf, ".debug_info", &section))
		find_separate(debug);
	return debug;
}

void debug_file_close(struct debug_file *debug)
{
	if (!debug)
		return;
	image_clear(&debug->main);
	image_clear(&debug->shared);
	elf_file_close(debug->separate);
	g_free(debug->separate_path);
	g_free(debug);
}

struct elf_file *debug_file_separate(const struct debug_file *debug)
{
	return debug->separate;
}

Dwarf *debug_file_load(struct debug_file *debug, bool *is_too_large)
{
	struct elf_file *elf = debug->separate ?: debug->binary;
	int error = image_load(&debug->main, elf);

	*is_too_large = error == -EFBIG;
	if (!error)
		load_shared(debug, elf, debug->separate_path ?: debug->binary_path);
	return debug->main.dwarf;
}
