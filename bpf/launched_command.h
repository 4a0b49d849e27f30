/*
 * Records where the code of the command that we start is mapped. Its unwind tables and probes are
 * prepared before its exec, when the load addresses are not yet known. BPF notes each address as
 * the file is mapped, so the command never has to wait for user space.
 */
#pragma once

#include "bpf/common.h"
#include "bpf/loop.h"

struct command_state command = {0};
LOOP_LIMIT(expected_turns, MAX_EXPECTED_FILES);

static __always_inline bool is_expected(const struct expected_file *file, const struct inode *inode)
{
	return file->inode == BPF_CORE_READ(inode, i_ino) &&
	       file->size_bytes == (__u64)BPF_CORE_READ(inode, i_size);
}

/*
 * Records where the program and its loader are mapped, at the command's exec. Returns false if it
 * is not the program that we expected.
 */
static __always_inline bool place_program(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);

	if (!command.file_count || !is_expected(&command.files[0], task->mm->exe_file->f_inode))
		return false;
	command.files[0].base = task->mm->start_code - command.files[0].anchor_offset;
	command.files[1].base = PC_OF(regs) - command.files[1].anchor_offset;
	return true;
}

struct placing {
	const struct inode *inode;
	__u64 base;
};

static __always_inline struct expected_file *expected_at(__u64 index)
{
	/*
	 * The index is masked, since the compiler may move a bounds check after the address
	 * arithmetic.
	 */
	barrier_var(index);
	return &command.files[index % MAX_EXPECTED_FILES];
}

static long place_if_expected(TURN_PARAMETERS, struct placing *placing)
{
	struct expected_file *file = expected_at(TURN);

	if (file->base || !is_expected(file, placing->inode))
		return 0;
	file->base = placing->base;
	return 1;
}

/*
 * Records where a library of the launched command is mapped. `base` is the address of its file
 * offset 0.
 */
static __always_inline void place_library(__u32 pid, const struct inode *inode, __u64 base)
{
	struct placing placing = {inode, base};

	if (pid == command.pid)
		run_loop(expected_turns, command.file_count, place_if_expected, &placing);
}
