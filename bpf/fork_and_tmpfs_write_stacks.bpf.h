/*
 * Samples the stacks that start processes or write to tmpfs. The program is attached only while
 * child processes or tmpfs files accumulate.
 */
#pragma once

#include "bpf/mappings.bpf.h"

#define CLONE_THREAD 0x10000

/* How many more calls may be sampled. User space sets it, to bound the target's slowdown. */
__s64 sightings_left = 0;

static __always_inline bool starts_process(const struct pt_regs *regs)
{
	__u64 arguments[6];

	read_syscall_arguments(regs, arguments);
	__u64 flags = arguments[0];

	switch (SYSCALL_OF(regs)) {
	case SYS_FORK:
	case SYS_VFORK:
		return true;
	case SYS_CLONE3:
		bpf_probe_read_user(&flags, sizeof(flags), (void *)flags);
		/* fall through */
	case SYS_CLONE:
		return !(flags & CLONE_THREAD);
	default:
		return false;
	}
}

/* How much a call that has succeeded adds to a file, at most. */
static __always_inline __u64 written_bytes(const struct pt_regs *regs, __u64 result, __u32 *fd)
{
	__u64 arguments[6];

	read_syscall_arguments(regs, arguments);
	*fd = arguments[0];
	switch (SYSCALL_OF(regs)) {
	case SYS_COPY_FILE_RANGE:
		*fd = arguments[2];
		/* fall through */
	case SYS_WRITE:
	case SYS_PWRITE:
	case SYS_WRITEV:
	case SYS_PWRITEV:
	case SYS_PWRITEV2:
	case SYS_SENDFILE:
		return result;
	case SYS_FTRUNCATE:
		return arguments[1];
	case SYS_FALLOCATE:
		return arguments[3];
	default:
		return 0;
	}
}

static __always_inline void name_folders(struct sighting_event *event, struct file *file)
{
	struct dentry *folder = BPF_CORE_READ(file, f_path.dentry, d_parent);

	event->device = BPF_CORE_READ(file, f_inode, i_sb, s_dev);
	for (int i = 0; i <= SIGHTED_FOLDERS; i++) {
		struct dentry *parent = BPF_CORE_READ(folder, d_parent);

		if (parent == folder)
			return;
		event->depth = i + 1;
		if (i < SIGHTED_FOLDERS)
			bpf_probe_read_kernel_str(event->folders[i], SIGHTED_NAME_BYTES,
						  BPF_CORE_READ(folder, d_name.name));
		folder = parent;
	}
}

GLOBAL_FUNCTION int send_sighting(__u32 pid, __u64 stack_id, __u64 bytes, __u32 fd)
{
	struct sighting_event *event = bpf_ringbuf_reserve(&ring, sizeof(*event), 0);

	if (!event) {
		count_drop(DROP_BULK);
		return 0;
	}
	event->event = (struct event){EVENT_SIGHTING, .pid = pid};
	event->stack_id = stack_id;
	event->bytes = bytes;
	event->device = event->depth = 0;
	if (bytes)
		name_folders(event, file_of(fd));
	bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
	return 0;
}

SEC("tp_btf/sys_exit")
int sight_call(__u64 *arguments)
{
	const struct pt_regs *regs = (struct pt_regs *)arguments[0];
	__s64 result = (__s64)arguments[1];
	__u64 stack_id = 0;
	__u32 fd;

	if (sightings_left <= 0 || result < 0)
		return 0;
	__u64 bytes = written_bytes(regs, result, &fd);

	if (!bytes && !(result && starts_process(regs)))
		return 0;
	__u32 pid = current_pid();
	struct process_state *state = state_of(pid);

	if (!state || is_32_bit_call() || (bytes && backing_of(0, fd) != BACKING_SHARED_MEMORY))
		return 0;
	__sync_fetch_and_add(&sightings_left, -1);
	capture_user_stack(state, pid, &stack_id);
	send_sighting(pid, stack_id, bytes, fd);
	return 0;
}
