/* Reads the `oom_kill` counter of the machine and of a cgroup. */
#include "target/oom_kills.h"

#include "model/snapshot.h"
#include "target/read_text_file.h"

static s64 read_count(const char *path)
{
	g_autofree char *text = textfile_read(path, NULL);

	return textfile_number(textfile_field(text, "oom_kill"), UNKNOWN);
}

s64 oom_kills_on_machine(void)
{
	return read_count("/proc/vmstat");
}

s64 oom_kills_in_cgroup(const struct hierarchy *memory, const char *path)
{
	g_autofree char *folder = memory && path ? hierarchy_folder(memory, path) : NULL;

	if (!folder)
		return UNKNOWN;
	g_autofree char *file = g_build_filename(
		folder, hierarchy_is_v2(memory) ? "memory.events" : "memory.oom_control", NULL);

	return read_count(file);
}

s64 oom_kills_in_own_cgroup(void)
{
	g_autoptr(GPtrArray) hierarchies = hierarchies_read();
	const struct hierarchy *memory = hierarchies->len ? hierarchies->pdata[0] : NULL;
	g_autofree char *path = memory ? hierarchy_path_of_process(memory, getpid()) : NULL;

	return oom_kills_in_cgroup(memory, path);
}
