/* Loads the files of a command that is about to start, and describes them to BPF. */
#include "collect/preload_unwind_tables.h"

#include <sys/stat.h>

enum {
	PROGRAM_INDEX,
	LOADER_INDEX,
};

/*
 * Finds the file offset from which BPF computes a file's load address. The kernel gives BPF the
 * address of the program's first code, and that of the loader's entry point.
 */
static bool find_anchor(const struct elf_file *elf, u32 index, u64 *offset)
{
	u64 address = elf_file_entry(elf);
	const Elf64_Phdr *segment = elf_file_segment_at(elf, address);

	if (index == PROGRAM_INDEX && segment)
		address = segment->p_vaddr;
	return index > LOADER_INDEX || elf_file_address_to_offset(elf, address, offset);
}

static bool describe(const struct module *module, u32 index, struct expected_file *out)
{
	struct stat file;
	u64 anchor_offset = 0;

	if (!module->elf || fstat(elf_file_fd(module->elf), &file) ||
	    !find_anchor(module->elf, index, &anchor_offset))
		return false;
	*out = (struct expected_file){
		.inode = file.st_ino, .size_bytes = file.st_size, .anchor_offset = anchor_offset};
	if (module->table)
		unwind_table_range(module->table, 0, file.st_size + PAGE_BYTES - 1, 0, &out->range);
	return true;
}

static struct module *open_module(const struct image *image, const char *path, bool is_program)
{
	int fd = root_open_file(image->root, path, UINT64_MAX, true);

	if (fd < 0)
		return NULL;
	/* Use the path that /proc will show for the mapping, so the file is not loaded twice. */
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autofree char *real_path = g_file_read_link(link, NULL);

	return modules_get_file(image->context->modules, fd, real_path ?: path, image->root,
				is_program);
}

struct expected *expected_libraries_open(const struct image *image, const GPtrArray *paths)
{
	struct expected *expected = g_new(struct expected, 1);
	struct command_state *command = kernel_command(image->context->kernel);
	GPtrArray *modules = g_ptr_array_new_with_free_func((GDestroyNotify)module_put);

	*expected = (struct expected){command, modules};
	for (u32 i = 0; i < paths->len && modules->len < MAX_EXPECTED_FILES; i++) {
		struct module *module = open_module(image, paths->pdata[i], i == PROGRAM_INDEX);

		if (module)
			modules_load_table(image->context->modules, module);
		if (module && !g_ptr_array_find(modules, module, NULL) &&
		    describe(module, i, &command->files[modules->len])) {
			g_ptr_array_add(modules, module);
			continue;
		}
		module_put(module);
		/* BPF identifies the program and the loader by index, so neither can be skipped. */
		if (i <= LOADER_INDEX)
			break;
	}
	command->slot = image->state->slot;
	command->file_count = modules->len;
	command->awaits_exec = true;
	command->pid = image->pid;
	return expected;
}

void expected_libraries_close(struct expected *expected)
{
	expected->command->file_count = 0;
	g_ptr_array_unref(expected->modules);
	g_free(expected);
}

void expected_libraries_list(const struct expected *expected, GArray *code)
{
	for (u32 i = 0; i < expected->modules->len; i++) {
		const struct expected_file *file = &expected->command->files[i];
		u64 base = __atomic_load_n(&file->base, __ATOMIC_RELAXED);
		struct mapped_code mapped = {
			.start = base + file->range.start,
			.end = base + file->range.start + file->range.pages * SMALL_PAGE_BYTES,
			.file_offset = file->range.start,
			.module = expected->modules->pdata[i],
		};

		if (!base || !file->range.pages)
			continue;
		mapped.module->users++;
		g_array_append_val(code, mapped);
	}
}
