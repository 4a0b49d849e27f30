/* Keeps the children that wait, in order of birth, and says when one has waited enough. */
#include "collect/nursery.h"

#include "target/proc.h"

#define EARNING_AGE_NS NS_PER_S
#define EARNING_GROWTH_BYTES ((s64)(32 * MIB))

void nursery_open(struct nursery *nursery)
{
	*nursery = (struct nursery){.by_pid = g_hash_table_new(NULL, NULL)};
}

void nursery_close(struct nursery *nursery)
{
	while (nursery->waiting.head)
		nursery_remove(nursery, nursery->waiting.head->data);
	g_hash_table_unref(nursery->by_pid);
}

void nursery_add(struct nursery *nursery, struct newborn child)
{
	g_rc_box_acquire(child.tree);
	g_queue_push_tail(&nursery->waiting, g_memdup2(&child, sizeof(child)));
	g_hash_table_insert(nursery->by_pid, GINT_TO_POINTER(child.pid), nursery->waiting.tail);
}

struct newborn *nursery_find(const struct nursery *nursery, pid_t pid)
{
	const GList *link = g_hash_table_lookup(nursery->by_pid, GINT_TO_POINTER(pid));

	return link ? link->data : NULL;
}

void nursery_remove(struct nursery *nursery, struct newborn *child)
{
	g_queue_delete_link(&nursery->waiting,
			    g_hash_table_lookup(nursery->by_pid, GINT_TO_POINTER(child->pid)));
	g_hash_table_remove(nursery->by_pid, GINT_TO_POINTER(child->pid));
	g_rc_box_release(child->tree);
	g_free(child);
}

bool newborn_has_earned_probes(const struct newborn *child, u64 now_ns)
{
	struct proc_status status;

	return now_ns >= child->born_ns + EARNING_AGE_NS ||
	       (!proc_read_status(child->pid, &status) &&
		status.private_rss_bytes - child->inherited_bytes >= EARNING_GROWTH_BYTES);
}
