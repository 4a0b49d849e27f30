/* Gives the same text to every parser of /proc and cgroup files. */
#include <assert.h>

#include "target/cgroup_label.h"
#include "target/cgroup_mounts.h"
#include "target/proc.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static void parse_process(const char *text)
{
	struct proc_identity identity;
	struct proc_status status;
	struct memory_usage usage;
	struct machine machine;
	struct proc_maps maps;

	if (!proc_parse_status(text, &status))
		assert(strlen(status.comm) < sizeof(status.comm) && status.private_rss_bytes >= 0);
	if (!proc_parse_usage(text, &usage))
		assert(usage.resident_bytes >= 0);
	proc_parse_identity(text, &identity);
	proc_parse_machine(text, true, &machine);
	proc_parse_maps(g_strdup(text), &maps);
	array_for_each(struct proc_mapping, mapping, maps.mappings)
		assert(proc_maps_find(&maps, mapping->start) == mapping);
	proc_maps_clear(&maps);
}

static void parse_cgroups(const char *text)
{
	g_autoptr(GPtrArray) hierarchies = hierarchies_parse(text, text);
	struct cgroup_label label;

	for (guint i = 0; i < hierarchies->len; i++) {
		g_autofree char *path = hierarchy_parse_path(hierarchies->pdata[i], text);
		g_autofree char *folder = hierarchy_folder(hierarchies->pdata[i], path);

		if (folder)
			g_free(hierarchy_path_of_folder(hierarchies->pdata[i], folder));
	}
	cgroup_label_parse(text, &label);
	cgroup_label_clear(&label);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	g_autofree char *text = g_strndup(size ? (const char *)data : "", size);

	parse_process(text);
	parse_cgroups(text);
	return 0;
}
