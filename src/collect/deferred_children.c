/*
 * Keeps the child processes that have no probes yet in order of their forks, and decides when each
 * needs probes.
 */
#include "collect/deferred_children.h"

#include "target/proc.h"

#define EARNING_AGE_NS NS_PER_S
#define EARNING_GROWTH_BYTES ((s64)(32 * MIB))

void deferred_children_open(struct deferred_children *deferred_children)
{
	*deferred_children = (struct deferred_children){.by_pid = g_hash_table_new(NULL, NULL)};
}

void deferred_children_close(struct deferred_children *deferred_children)
{
	while (deferred_children->waiting.head)
		deferred_children_remove(deferred_children, deferred_children->waiting.head->data);
	g_hash_table_unref(deferred_children->by_pid);
}

void deferred_children_add(struct deferred_children *deferred_children, struct deferred_child child)
{
	g_rc_box_acquire(child.tree);
	g_queue_push_tail(&deferred_children->waiting, g_memdup2(&child, sizeof(child)));
	g_hash_table_insert(deferred_children->by_pid, GINT_TO_POINTER(child.pid),
			    deferred_children->waiting.tail);
}

struct deferred_child *deferred_children_find(const struct deferred_children *deferred_children,
					      pid_t pid)
{
	const GList *link = g_hash_table_lookup(deferred_children->by_pid, GINT_TO_POINTER(pid));

	return link ? link->data : NULL;
}

void deferred_children_remove(struct deferred_children *deferred_children,
			      struct deferred_child *child)
{
	g_queue_delete_link(
		&deferred_children->waiting,
		g_hash_table_lookup(deferred_children->by_pid, GINT_TO_POINTER(child->pid)));
	g_hash_table_remove(deferred_children->by_pid, GINT_TO_POINTER(child->pid));
	g_rc_box_release(child->tree);
	g_free(child);
}

bool deferred_child_needs_probes(const struct deferred_child *child, u64 now_ns)
{
	struct proc_status status;

	return now_ns >= child->born_ns + EARNING_AGE_NS ||
	       (!proc_read_status(child->pid, &status) &&
		status.private_rss_bytes - child->inherited_bytes >= EARNING_GROWTH_BYTES);
}
