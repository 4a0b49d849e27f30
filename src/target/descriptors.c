/* Reads /proc/PID/fd. */
#include "target/descriptors.h"

#include <dirent.h>
#include <sys/stat.h>

#include "base/clock.h"

/* Counting by kind takes at most 1/COUNTING_PACE of our time. */
#define COUNTING_PACE 100

void descriptors_open(struct descriptors *descriptors)
{
	*descriptors = (struct descriptors){g_hash_table_new_full(NULL, NULL, NULL, g_free), 0};
}

void descriptors_close(struct descriptors *descriptors)
{
	g_hash_table_unref(descriptors->counts);
}

static enum descriptor_kind kind_of(const char *target)
{
	if (g_str_has_prefix(target, "socket:"))
		return DESCRIPTOR_SOCKET;
	if (g_str_has_prefix(target, "pipe:"))
		return DESCRIPTOR_PIPE;
	if (g_str_has_prefix(target, "anon_inode:"))
		return DESCRIPTOR_EVENT;
	return g_str_has_prefix(target, "/dev/") && !g_str_has_prefix(target, "/dev/shm/")
		       ? DESCRIPTOR_DEVICE
		       : DESCRIPTOR_FILE;
}

/* Returns a new array with a count for each kind, or NULL if the folder cannot be read. */
static s64 *count_by_kind(const char *path)
{
	DIR *folder = opendir(path);

	if (!folder)
		return NULL;
	s64 *counts = g_new0(s64, DESCRIPTOR_KIND_COUNT);

	for (const struct dirent *entry; (entry = readdir(folder));) {
		char start[16] = "";

		if (readlinkat(dirfd(folder), entry->d_name, start, sizeof(start) - 1) > 0)
			counts[kind_of(start)]++;
	}
	closedir(folder);
	return counts;
}

void descriptors_describe(struct descriptors *descriptors, bool by_kind, struct snapshot *sample)
{
	u64 now_ns = monotonic_ns();
	bool is_due = by_kind && now_ns >= descriptors->due_ns;

	if (is_due || !by_kind)
		g_hash_table_remove_all(descriptors->counts);
	array_for_each(struct process, process, sample->processes) {
		void *key = GUINT_TO_POINTER(process->serial);
		char path[32];
		struct stat status;

		if (process->exited)
			continue;
		g_snprintf(path, sizeof(path), "/proc/%d/fd", process->pid);
		/* Since Linux 6.2, the folder's size is the number of descriptors. */
		process->descriptor_count = stat(path, &status) ? 0 : (u32)status.st_size;
		if (is_due)
			g_hash_table_insert(descriptors->counts, key, count_by_kind(path));
		const s64 *counts = g_hash_table_lookup(descriptors->counts, key);

		if (counts)
			memcpy(process->descriptors, counts, sizeof(process->descriptors));
	}
	if (is_due)
		descriptors->due_ns = now_ns + COUNTING_PACE * (monotonic_ns() - now_ns);
}
