/*
 * Reads a process's ids, groups and capabilities ("rights") from /proc, follows their changes, and
 * lets one of our threads adopt them.
 */
#include "target/capabilities.h"

#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#define FILE_CAPABILITIES (1u << CAP_DAC_OVERRIDE | 1u << CAP_DAC_READ_SEARCH)

struct rights {
	uid_t uid;
	gid_t gid;
	GArray *groups;   /* gid_t */
	u32 capabilities; /* those of FILE_CAPABILITIES that hold for every file */
};

/* Takes ownership of `groups`. */
static struct rights *rights_new(uid_t uid, gid_t gid, GArray *groups, u32 capabilities)
{
	struct rights *rights = g_atomic_rc_box_new(struct rights);

	*rights = (struct rights){uid, gid, groups, capabilities & FILE_CAPABILITIES};
	return rights;
}

struct rights *rights_ref(struct rights *rights)
{
	return rights ? g_atomic_rc_box_acquire(rights) : NULL;
}

static void rights_clear(void *data)
{
	g_array_unref(((struct rights *)data)->groups);
}

void rights_unref(struct rights *rights)
{
	if (rights)
		g_atomic_rc_box_release_full(rights, rights_clear);
}

/* The numbers on a line of /proc/PID/status. The name's line cannot hold a raw newline. */
static GArray *read_numbers(const char *status, const char *label, u32 base)
{
	GArray *numbers = array_new(u32);
	const char *at = strstr(status, label);

	for (at = at ? at + strlen(label) : ""; g_ascii_isxdigit(*(at += strspn(at, " \t")));) {
		char *end;
		u32 number = g_ascii_strtoull(at, &end, base);

		if (end == at)
			break;
		g_array_append_val(numbers, number);
		at = end;
	}
	return numbers;
}

static bool shares_user_namespace(pid_t pid)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/ns/user", pid);
	g_autofree char *theirs = g_file_read_link(link, NULL);
	g_autofree char *ours = g_file_read_link("/proc/self/ns/user", NULL);

	return g_strcmp0(theirs, ours) == 0;
}

struct rights *rights_read(pid_t pid)
{
	enum {
		FILE_SYSTEM_ID = 3
	};
	g_autofree char *path = g_strdup_printf("/proc/%d/status", pid), *status = NULL;

	if (!g_file_get_contents(path, &status, NULL, NULL))
		return NULL;

	g_autoptr(GArray) uids = read_numbers(status, "\nUid:", 10);
	g_autoptr(GArray) gids = read_numbers(status, "\nGid:", 10);
	g_autoptr(GArray) capabilities = read_numbers(status, "\nCapEff:", 16);

	if (uids->len <= FILE_SYSTEM_ID || gids->len <= FILE_SYSTEM_ID)
		return NULL;
	return rights_new(g_array_index(uids, u32, FILE_SYSTEM_ID),
			  g_array_index(gids, u32, FILE_SYSTEM_ID),
			  read_numbers(status, "\nGroups:", 10),
			  capabilities->len && shares_user_namespace(pid)
				  ? g_array_index(capabilities, u32, 0)
				  : 0);
}

static bool were_held(const struct rights *rights, const struct seen_rights *seen)
{
	return rights && rights->uid == seen->uid && rights->gid == seen->gid &&
	       !(rights->capabilities & ~seen->capabilities);
}

struct rights *rights_when_seen(struct rights *before, pid_t pid, const struct seen_rights *seen)
{
	if (were_held(before, seen))
		return rights_ref(before);

	struct rights *now = rights_read(pid);

	if (were_held(now, seen))
		return now;
	rights_unref(now);
	/*
	 * Keep only the ids. The thread's groups are unknown, and its capabilities may apply only
	 * in its own user namespace.
	 */
	return rights_new(seen->uid, seen->gid, array_new(u32), 0);
}

u64 rights_hash(const struct rights *rights)
{
	u64 hash =
		hash_mix(hash_mix(0, (u64)rights->uid << 32 | rights->gid), rights->capabilities);

	array_for_each(const u32, group, rights->groups)
		hash = hash_mix(hash, *group + 1ULL);
	return hash;
}

static bool has_groups(const GArray *groups)
{
	g_autofree gid_t *ours = g_new0(gid_t, groups->len + 1);

	return getgroups(groups->len + 1, ours) == (int)groups->len &&
	       (!groups->len || memcmp(ours, groups->data, groups->len * sizeof(*ours)) == 0);
}

/* Changes the calling thread only, which libc's setgroups() would not. */
bool rights_assume(const struct rights *rights)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	if (!has_groups(rights->groups) &&
	    syscall(SYS_setgroups, rights->groups->len, rights->groups->data) < 0)
		return false;
	setfsgid(rights->gid);
	setfsuid(rights->uid);
	if ((gid_t)setfsgid(-1) != rights->gid || (uid_t)setfsuid(-1) != rights->uid ||
	    syscall(SYS_capget, &header, sets) < 0)
		return false;
	sets[0].effective = sets[0].permitted & rights->capabilities;
	sets[1].effective = 0;
	return syscall(SYS_capset, &header, sets) == 0;
}
