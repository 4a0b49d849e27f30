/* Polls /proc, and compares the result with the set of watched processes. */
#include "collect/process_poll.h"

#include "base/clock.h"

#define PERIOD_NS (250 * NS_PER_MS)
/* On a machine with many processes, polling takes at most 1/PACE of our time. */
#define PACE 200

static bool runs_another_program(const struct proc_identity *before,
				 const struct proc_identity *now)
{
	/* The stack's address is hidden for a moment during an exec, and from other users. */
	return before->has_only_forked != now->has_only_forked ||
	       (before->stack_address && now->stack_address &&
		before->stack_address != now->stack_address);
}

static void check_member(struct members *members, struct watched *process, u64 now_ns)
{
	struct proc_identity identity;
	int error = proc_read_identity(process->pid, &identity);

	if (error && error != -ESRCH)
		return;
	if (error || identity.zombie || identity.start_ticks != process->identity.start_ticks)
		members_retire(members, process, now_ns);
	else if (runs_another_program(&process->identity, &identity) ||
		 !selector_contains(members->resources->selector, process->pid))
		members_forget(members, process);
}

/*
 * Starts to watch a process. If it was moved into a watched cgroup, the memory that it already had
 * does not count as growth.
 */
static void add_member(struct members *members, pid_t pid, u64 now_ns)
{
	const struct resources *resources = members->resources;
	double age_s = proc_age_s(pid);
	struct proc_identity identity;

	if (proc_read_identity(pid, &identity))
		return;
	if (resources->options.target.kind != TARGET_COMMAND &&
	    age_s > tracker_elapsed_s(resources->tracker, now_ns))
		members_discover(members, pid);
	else
		members_add_unheard(members, pid, now_ns - (u64)(MAX(age_s, 0) * NS_PER_S),
				    identity.has_only_forked ? identity.parent_pid : 0);
}

void process_poll_check_members(struct members *members)
{
	for (u32 i = members->all->len; i-- > 0;) {
		struct watched *process = members->all->pdata[i];

		if (!process->tracker->exited_ns)
			check_member(members, process, monotonic_ns());
	}
}

void process_poll_run(struct process_poll *call, struct members *members, bool force)
{
	u64 now_ns = monotonic_ns(), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	if (now_ns < call->due_ns && !force)
		return;
	kill_counts_update(&call->kills, members, now_ns);
	process_poll_check_members(members);
	g_autoptr(GArray) pids = selector_members(members->resources->selector);

	call->due_ns = now_ns + MAX(PERIOD_NS, PACE * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns));
	array_for_each(const pid_t, pid, pids)
		if (!members_find(members, *pid))
			add_member(members, *pid, now_ns);
}
