/* Switches one thread's file-system uid and groups to the user who ran sudo, and back. */
#include "cli/sudo_user.h"

#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#include "cli/values.h"

struct caller_rights {
	int own_group_count;
	gid_t own_groups[NGROUPS_MAX];
};

/* libc's setgroups() would change every thread. */
static void set_thread_groups(int count, const gid_t *groups)
{
	syscall(SYS_setgroups, MAX(count, 0), groups);
}

static void take_groups(uid_t uid, gid_t gid)
{
	g_autofree gid_t *groups = g_new(gid_t, NGROUPS_MAX);
	struct passwd entry, *found = NULL;
	char strings[4 * KIB];
	int count = NGROUPS_MAX;

	getpwuid_r(uid, &entry, strings, sizeof(strings), &found);
	if (!found || getgrouplist(found->pw_name, gid, groups, &count) < 0)
		count = 0;
	set_thread_groups(count, groups);
}

struct caller_rights *caller_rights_take(void)
{
	u64 uid, gid;

	if (geteuid() != 0 || !parse_count(g_getenv("SUDO_UID") ?: "", UINT32_MAX - 1, &uid) ||
	    !uid)
		return NULL;
	if (!parse_count(g_getenv("SUDO_GID") ?: "", UINT32_MAX - 1, &gid))
		gid = uid;

	struct caller_rights *rights = g_new(struct caller_rights, 1);

	rights->own_group_count = getgroups(NGROUPS_MAX, rights->own_groups);
	take_groups(uid, gid);
	setfsgid(gid);
	setfsuid(uid);
	return rights;
}

void caller_rights_drop(struct caller_rights *rights)
{
	if (!rights)
		return;
	setfsuid(geteuid());
	setfsgid(getegid());
	set_thread_groups(rights->own_group_count, rights->own_groups);
	g_free(rights);
}
