/* Compares the OOM kill counts with those of the last process poll, and finds the victims. */
#include "collect/oom_kill_counts.h"

#include "target/oom_kills.h"

void kill_counts_clear(struct kill_counts *counts)
{
	g_clear_pointer(&counts->by_cgroup, g_hash_table_unref);
}

static bool is_dying(const struct watched *process)
{
	struct proc_identity identity = process->identity;
	struct proc_status status = process->status;

	return proc_read_identity(process->pid, &identity) == -ESRCH || identity.zombie ||
	       identity.start_ticks != process->identity.start_ticks ||
	       proc_read_status(process->pid, &status) == -ESRCH || status.is_killed ||
	       !status.rss_bytes;
}

/*
 * Picks the largest dying process: the OOM killer chooses the largest, and the others may only have
 * exited as a result.
 */
static struct watched *find_victim(const struct members *members, const char *cgroup)
{
	struct watched *largest = NULL;

	for_each_watched(process, members->all)
		if (!process->tracker->exited_ns && !process->oom_killed &&
		    !g_strcmp0(process->cgroup, cgroup) &&
		    (!largest || process->status.rss_bytes > largest->status.rss_bytes) &&
		    is_dying(process))
			largest = process;
	return largest;
}

void kill_counts_update(struct kill_counts *counts, struct members *members, u64 now_ns)
{
	g_autoptr(GHashTable) before = counts->by_cgroup;
	s64 on_machine = oom_kills_on_machine();
	struct watched *victim;

	counts->by_cgroup = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	for_each_watched(process, members->all) {
		const char *cgroup = process->cgroup;

		if (!cgroup || g_hash_table_contains(counts->by_cgroup, cgroup))
			continue;
		const s64 *known = before ? g_hash_table_lookup(before, cgroup) : NULL;
		s64 count = known && on_machine == counts->on_machine
				    ? *known
				    : cgroups_oom_kills(members->resources->cgroups, cgroup);

		g_hash_table_insert(counts->by_cgroup, g_strdup(cgroup),
				    g_memdup2(&count, sizeof(count)));
		for (; known && *known != UNKNOWN && count > *known &&
		       (victim = find_victim(members, cgroup));
		     count--)
			watched_tell_kill(victim, now_ns);
	}
	counts->on_machine = on_machine;
}
