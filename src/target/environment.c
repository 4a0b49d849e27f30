/* Finds libc's `environ` in a process's memory, and reads the variables that it points to. */
#include "target/environment.h"

#include "base/remote_memory.h"
#include "binary/elf_file.h"
#include "target/proc.h"

#define MAX_VARIABLES 16384
#define MAX_VARIABLE_BYTES 4096
#define MAX_PREFIX_BYTES 32

static u64 find_in(pid_t pid, const struct proc_mapping *mapping)
{
	int fd = proc_open_mapping(pid, mapping);
	struct elf_file *elf;
	struct elf_symbol symbol;
	u64 linked_start, address = 0;

	if (fd < 0 || elf_file_open(fd, &elf))
		return 0;
	if (elf_file_find_export(elf, "__environ", &symbol) &&
	    elf_file_offset_to_address(elf, mapping->offset, &linked_start))
		address = mapping->start - linked_start + symbol.address;
	elf_file_close(elf);
	return address;
}

/*
 * A program that refers to `environ` gets its own copy of it (a copy relocation), and then libc's
 * is not used.
 */
static u64 find_environ(pid_t pid)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/exe", proc_live_thread(pid));
	g_autofree char *program = g_file_read_link(link, NULL);
	u64 in_program = 0, in_libc = 0;
	struct proc_maps maps;

	if (!program || proc_read_maps(pid, &maps))
		return 0;
	array_for_each(const struct proc_mapping, mapping, maps.mappings) {
		if (!mapping->executable || mapping->path[0] != '/')
			continue;
		if (g_str_has_prefix(program, mapping->path)) /* allows a " (deleted)" suffix */
			in_program = in_program ?: find_in(pid, mapping);
		else if (strstr(mapping->path, "/libc.so") || strstr(mapping->path, "/libc-") ||
			 strstr(mapping->path, "/ld-musl-"))
			in_libc = in_libc ?: find_in(pid, mapping);
	}
	proc_maps_clear(&maps);
	return in_program ?: in_libc;
}

/*
 * Reads a string page by page, since the page after its end may not be mapped. A string that does
 * not fit is truncated.
 */
static bool read_text(const struct remote *memory, u64 address, char *text, size_t size)
{
	for (size_t done = 0, part; done < size - 1; done += part) {
		part = MIN(size - 1 - done, SMALL_PAGE_BYTES - (address + done) % SMALL_PAGE_BYTES);
		if (!remote_read(memory, address + done, text + done, part))
			return false;
		if (memchr(text + done, '\0', part))
			break;
	}
	text[size - 1] = '\0';
	return true;
}

static bool has_any_prefix(const char *text, const char *const *prefixes)
{
	while (*prefixes && !g_str_has_prefix(text, *prefixes))
		prefixes++;
	return *prefixes;
}

static GStrv read_variables(const struct remote *memory, u64 list, const char *const *prefixes)
{
	g_autoptr(GStrvBuilder) variables = g_strv_builder_new();

	for (u32 i = 0; i < MAX_VARIABLES; i++) {
		char text[MAX_VARIABLE_BYTES];
		u64 entry = 0;

		/* clearenv() leaves no list at all. */
		if (list && !remote_read(memory, list + i * sizeof(entry), &entry, sizeof(entry)))
			return NULL;
		if (!entry)
			return g_strv_builder_end(variables);
		if (!read_text(memory, entry, text, MAX_PREFIX_BYTES))
			return NULL;
		if (has_any_prefix(text, prefixes) && read_text(memory, entry, text, sizeof(text)))
			g_strv_builder_add(variables, text);
	}
	return NULL;
}

GStrv environment_read_current(pid_t pid, const char *const *prefixes, u64 *address)
{
	struct remote memory = remote_open(proc_live_thread(pid));
	GStrv variables = NULL;
	u64 list;

	if (memory.fd >= 0 && !*address)
		*address = find_environ(pid);
	if (*address && remote_read(&memory, *address, &list, sizeof(list)))
		variables = read_variables(&memory, list, prefixes);
	remote_close(&memory);
	return variables;
}
