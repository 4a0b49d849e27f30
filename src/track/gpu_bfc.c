/*
 * TensorFlow and JAX use one class of allocator for device and host memory. An instance's name,
 * such as GPU_0_bfc or gpu_host_bfc, tells which. Its offset varies by release, but it is the
 * first string in the object.
 */
#include "base/remote.h"
#include "track/gpu_state.h"

#define MAX_OBJECT_BYTES 4096
#define MAX_NAME_BYTES 64
#define INLINE_CAPACITY 15

/* std::string in libstdc++. A short one keeps its text where `capacity` is. */
struct cxx_string {
	u64 text, length, capacity;
};

static bool read_string(const struct remote *target, u64 address, char name[MAX_NAME_BYTES])
{
	struct cxx_string string;

	if (!remote_read(target, address, &string, sizeof(string)) || !string.length ||
	    string.length >= MAX_NAME_BYTES)
		return false;
	if (string.text == address + offsetof(struct cxx_string, capacity)) {
		if (string.length > INLINE_CAPACITY)
			return false;
	} else if (string.capacity < string.length || string.capacity > 4 * MAX_NAME_BYTES) {
		return false;
	}
	if (!remote_read(target, string.text, name, string.length + 1))
		return false;
	for (u64 i = 0; i < string.length; i++)
		if (!g_ascii_isgraph(name[i]))
			return false;
	return !name[string.length];
}

static struct place place_named(const char *name)
{
	g_autoptr(GRegex) pattern = g_regex_new("^GPU_(?:.*_)?([0-9]{1,2})_bfc$", 0, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;

	if (!g_regex_match(pattern, name, 0, &match))
		return (struct place){.on_host = true};
	g_autofree char *ordinal = g_match_info_fetch(match, 1);

	return (struct place){.ordinal = (s32)g_ascii_strtoll(ordinal, NULL, 10)};
}

static struct place locate(struct gpu_tracker *tracker, u64 instance)
{
	struct remote target = remote_of_process(tracker->pid);
	char name[MAX_NAME_BYTES];

	for (u64 offset = 0; offset < MAX_OBJECT_BYTES; offset += sizeof(u64))
		if (read_string(&target, instance + offset, name))
			return place_named(name);
	tracker->unnamed_bfc = true;
	return (struct place){.on_host = true};
}

void gpu_tracker_place_bfc(struct gpu_tracker *tracker, u64 instance, struct owner *owner)
{
	bool added = false;
	struct placed *known = table_put(&tracker->bfc_instances, MAX(instance, 1), &added);

	if (added)
		known->place = locate(tracker, instance);
	owner->on_device = !known->place.on_host;
	owner->device =
		owner->on_device ? gpu_tracker_device(tracker, known->place.ordinal) : UNKNOWN;
}
