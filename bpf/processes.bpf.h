/*
 * Traces forks, execs, exits, OOM kills, moves between cgroups, and stop signals sent to this tool.
 */
#pragma once

#include "bpf/launched_command.h"

/* Set if this tool was sent SIGSTOP, and only its own timer has sent SIGCONT since. */
__u32 owes_stop = 0;

/*
 * Waking the ring reader in user space costs the target an interrupt. So the events of a process
 * that has no state in BPF (no slot) wait until the reader next polls.
 */
static __always_inline void send_news(__u8 type, __u32 pid, __u32 parent_pid, bool can_wait)
{
	struct process_event event = {{type, .pid = pid}, bpf_ktime_get_ns(), parent_pid, 0};

	send_vital(&event, sizeof(event), DROP_CONTROL,
		   can_wait ? BPF_RB_NO_WAKEUP : BPF_RB_FORCE_WAKEUP);
}

static __always_inline void send_process_event(__u8 type, __u32 pid)
{
	send_news(type, pid, 0, false);
}

SEC("raw_tp/sched_process_fork")
int process_fork(__u64 *arguments)
{
	__u32 parent_pid = current_pid();
	struct watch *parent = follow_children ? bpf_map_lookup_elem(&watched, &parent_pid) : NULL;

	if (!parent)
		return 0;
	__u32 pid = pid_of((struct task_struct *)arguments[1]);
	struct watch child = {parent->slot, true};

	if (!pid || pid == parent_pid)
		return 0;
	/*
	 * A fork write-protects every page, so the next write fault in each region must be
	 * recorded.
	 */
	struct process_state *state = bpf_map_lookup_elem(&states, &parent->slot);

	if (state)
		state->unmaps++;
	if (state && state->children_wait)
		child.slot = NO_SLOT;
	if (bpf_map_update_elem(&watched, &pid, &child, BPF_ANY))
		count_drop(DROP_PROCESS);
	else
		send_news(EVENT_FORK, pid, parent_pid, child.slot == NO_SLOT);
	return 0;
}

/*
 * Starts to watch the command that we launch. Returns whether it runs the program for which its
 * state was prepared.
 */
static __always_inline bool start_command(__u32 pid)
{
	struct watch watch = {command.slot, !place_program()};
	struct process_event event = {
		{EVENT_EXEC, FLAG_EXPECTED, .pid = pid}, bpf_ktime_get_ns(), 0, 0};

	command.awaits_exec = false;
	if (bpf_map_update_elem(&watched, &pid, &watch, BPF_ANY))
		count_drop(DROP_PROCESS);
	if (watch.borrowed)
		return false;
	send_vital(&event, sizeof(event), DROP_CONTROL, BPF_RB_FORCE_WAKEUP);
	return true;
}

SEC("raw_tp/sched_process_exec")
int process_exec(__u64 *arguments)
{
	__u32 pid = current_pid(), old_tid = arguments[1];

	if (pid && pid == command.pid) {
		if (command.awaits_exec && start_command(pid))
			return 0;
		command.file_count = 0;
	}
	struct watch *watch = bpf_map_lookup_elem(&watched, &pid);

	if (!watch) {
		if (report_candidates && pid)
			send_process_event(EVENT_CANDIDATE, pid);
		return 0;
	}
	/* The process's state describes its old program, so allocator probes must ignore it. */
	watch->borrowed = true;
	bpf_map_delete_elem(&threads, &old_tid);
	send_news(EVENT_EXEC, pid, 0, watch->slot == NO_SLOT);
	return 0;
}

SEC("raw_tp/sched_process_exit")
int process_exit(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 pid = current_pid(), tid = current_tid();

	bpf_map_delete_elem(&threads, &tid);
	/* Several exiting threads may each see no live thread, but only one deletes the entry. */
	struct watch *watch =
		task->signal->live.counter ? NULL : bpf_map_lookup_elem(&watched, &pid);
	bool can_wait = watch && watch->slot == NO_SLOT;

	if (!watch || bpf_map_delete_elem(&watched, &pid))
		return 0;
	if (task->signal->oom_mm)
		send_process_event(EVENT_OOM_KILL, pid);
	send_news(EVENT_EXIT, pid, 0, can_wait);
	return 0;
}

/*
 * The argument is the task since Linux 6.9, and before that a thread id in the initial pid
 * namespace. A victim that cannot be found by that id is still recognised at its exit.
 */
SEC("raw_tp/mark_victim")
int process_oom_kill(__u64 *arguments)
{
	__u64 victim = arguments[0];
	__u32 pid = victim >> 32 ? pid_of((struct task_struct *)victim) : foreign_pids ? 0 : victim;

	if (bpf_map_lookup_elem(&watched, &pid))
		send_process_event(EVENT_OOM_KILL, pid);
	return 0;
}

SEC("raw_tp/cgroup_attach_task")
int process_move(__u64 *arguments)
{
	__u32 pid = pid_of((struct task_struct *)arguments[2]);

	if (pid)
		send_process_event(EVENT_CANDIDATE, pid);
	return 0;
}

#define SIGNAL_CONT 18
#define SIGNAL_STOP 19
/* The offset of `si_code` in a siginfo, and its value for a POSIX timer. */
#define SIGINFO_CODE_OFFSET 8
#define SIGINFO_FROM_TIMER (-2)

/*
 * SIGSTOP cannot be caught, so only this hook tells the tool that it was sent one. See
 * probe/sigstop_wakeup.h.
 */
SEC("raw_tp/signal_generate")
int own_signal(__u64 *arguments)
{
	__u32 number = arguments[0];
	__s32 code = 0;

	if ((number != SIGNAL_STOP && number != SIGNAL_CONT) ||
	    pid_of((struct task_struct *)arguments[2]) != own_pid)
		return 0;
	bpf_probe_read_kernel(&code, sizeof(code), (char *)arguments[1] + SIGINFO_CODE_OFFSET);
	if (code != SIGINFO_FROM_TIMER)
		owes_stop = number == SIGNAL_STOP;
	return 0;
}

/*
 * User space runs this once in its own process, to learn its pid namespace and that namespace's
 * level.
 */
SEC("raw_tp")
int find_own_namespace(void *context)
{
	struct pid *pid = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), thread_pid);
	void *numbers = (void *)pid + bpf_core_field_offset(pid->numbers);
	struct upid number = {0};

	own_pid_level = BPF_CORE_READ(pid, level);
	bpf_probe_read_kernel(&number, sizeof(number), numbers + own_pid_level * sizeof(number));
	own_pid_namespace = number.namespace;
	return 0;
}
