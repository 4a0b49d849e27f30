/*
 * From a process's ordinals to the machine's device numbers. Its environment and its /dev give a
 * first answer. NVML corrects that, since a program can set CUDA_VISIBLE_DEVICES for itself and a
 * cgroup can hide devices.
 */
#include "collect/cuda/devices.h"

#include <sys/stat.h>

#include "target/proc.h"

struct device_list {
	u32 count;
	s32 devices[MAX_DEVICES];
};

void gpu_devices_open(struct gpu_devices *devices, struct nvml *nvml, pid_t pid)
{
	*devices = (struct gpu_devices){.nvml = nvml, .pid = pid, .host_pid = pid};
	for (u32 i = 0; i < MAX_DEVICES; i++)
		devices->resolved[i] = UNKNOWN;
}

static bool contains(const s32 *devices, u32 count, s32 device)
{
	for (u32 i = 0; i < count; i++)
		if (devices[i] == device)
			return true;
	return false;
}

static void append(struct device_list *list, s32 device)
{
	if (list->count < MAX_DEVICES && !contains(list->devices, list->count, device))
		list->devices[list->count++] = device;
}

/* A container has nodes for its own GPUs only, and counts those from 0. */
static struct device_list reachable_devices(pid_t pid, const struct nvml_reading *reading)
{
	struct device_list all = {0}, with_node = {0};

	array_for_each(const struct nvml_unit, unit, reading->units) {
		g_autofree char *node =
			g_strdup_printf("/proc/%d/root/dev/nvidia%d", pid, unit->minor);
		struct stat status;

		append(&all, unit->device);
		if (!lstat(node, &status))
			append(&with_node, unit->device);
	}
	return with_node.count ? with_node : all;
}

/* An entry is an index, or the start of the UUID of a GPU or of a MIG instance. */
static s32 device_named(const char *entry, const struct device_list *reachable,
			const struct nvml_reading *reading)
{
	guint64 index = 0;

	if (g_ascii_string_to_unsigned(entry, 10, 0, G_MAXINT16, &index, NULL)) {
		if (!reachable->count)
			return (s32)index;
		return index < reachable->count ? reachable->devices[index] : UNKNOWN;
	}
	/* Before driver 470 an instance was MIG-GPU-<uuid>/<instance>/<compute instance>. */
	if (g_str_has_prefix(entry, "MIG-GPU-"))
		entry += strlen("MIG-");
	size_t length = strcspn(entry, "/");

	array_for_each(const struct nvml_unit, unit, reading->units)
		if (length > strlen("GPU-") && !g_ascii_strncasecmp(unit->uuid, entry, length))
			return unit->device;
	return UNKNOWN;
}

static void list_visible(struct gpu_devices *devices)
{
	if (devices->listed)
		return;
	const struct nvml_reading *reading = nvml_read(devices->nvml, false);
	struct device_list reachable = reachable_devices(devices->pid, reading);
	g_autofree char *variable = proc_read_environment(devices->pid, "CUDA_VISIBLE_DEVICES");
	g_auto(GStrv) entries = g_strsplit(variable ? variable : "", ",", MAX_DEVICES + 1);

	devices->listed = true;
	devices->visible_count = MIN(g_strv_length(entries), MAX_DEVICES);
	for (u32 i = 0; i < devices->visible_count; i++)
		devices->visible[i] = device_named(g_strstrip(entries[i]), &reachable, reading);
	if (devices->visible_count)
		return;
	devices->visible_count = reachable.count;
	memcpy(devices->visible, reachable.devices, sizeof(devices->visible));
}

static const struct nvml_use *next_use_by(pid_t pid, const GArray *uses, u32 first)
{
	for (u32 i = first; i < uses->len; i++)
		if (g_array_index(uses, struct nvml_use, i).pid == pid)
			return &g_array_index(uses, struct nvml_use, i);
	return NULL;
}

const struct nvml_use *gpu_next_use(const struct gpu_devices *devices,
				    const struct nvml_reading *reading, const struct nvml_use *use)
{
	const GArray *uses = reading->uses;

	if (use)
		return next_use_by(use->pid, uses,
				   use - &g_array_index(uses, struct nvml_use, 0) + 1);
	use = next_use_by(devices->host_pid, uses, 0);
	return use ? use : next_use_by(devices->pid, uses, 0);
}

static struct device_list devices_in_use(struct gpu_devices *devices, bool fresh)
{
	const struct nvml_reading *reading = nvml_read(devices->nvml, fresh);
	struct device_list used = {0};

	for (const struct nvml_use *use = NULL; (use = gpu_next_use(devices, reading, use));)
		append(&used, gpu_unit_of(reading, use)->device);
	return used;
}

/* The process has just allocated on `ordinal`, so NVML lists it on that device. */
static s32 resolve(struct gpu_devices *devices, u32 ordinal)
{
	struct device_list used = devices_in_use(devices, true), unclaimed = {0};
	s32 expected = ordinal < devices->visible_count ? devices->visible[ordinal] : UNKNOWN;

	if (!devices->visible_count)
		expected = ordinal;
	for (u32 i = 0; i < used.count; i++)
		if (!contains(devices->resolved, MAX_DEVICES, used.devices[i]))
			append(&unclaimed, used.devices[i]);
	if (contains(unclaimed.devices, unclaimed.count, expected))
		return expected;
	if (unclaimed.count == 1)
		return unclaimed.devices[0];
	if (!unclaimed.count && expected != UNKNOWN)
		return expected;
	devices->guessed = true;
	if (ordinal < used.count &&
	    contains(unclaimed.devices, unclaimed.count, used.devices[ordinal]))
		return used.devices[ordinal];
	return unclaimed.count ? unclaimed.devices[0] : (s32)ordinal;
}

s32 gpu_device_at(struct gpu_devices *devices, u32 ordinal)
{
	if (ordinal >= MAX_DEVICES)
		return UNKNOWN;
	devices->in_use = true;
	list_visible(devices);
	if (devices->resolved[ordinal] == UNKNOWN)
		devices->resolved[ordinal] = resolve(devices, ordinal);
	return devices->resolved[ordinal];
}

s32 gpu_device_of(struct gpu_devices *devices, s32 ordinal)
{
	if (ordinal != UNKNOWN)
		return gpu_device_at(devices, ordinal);
	list_visible(devices);
	if (devices->visible_count == 1)
		return gpu_device_at(devices, 0);
	struct device_list used = devices_in_use(devices, false);

	return used.count == 1 ? used.devices[0] : UNKNOWN;
}
