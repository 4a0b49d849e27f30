/* Reads the registers and system calls of an arm64 thread. x86-64's file explains each function. */
#pragma once

enum {
	SYS_WRITE = 64,
	SYS_PWRITE = 68,
	SYS_WRITEV = 66,
	SYS_PWRITEV = 70,
	SYS_PWRITEV2 = 287,
	SYS_SENDFILE = 71,
	SYS_COPY_FILE_RANGE = 285,
	SYS_FTRUNCATE = 46,
	SYS_FALLOCATE = 47,
	SYS_CLONE = 220,
	SYS_CLONE3 = 435,
	SYS_FORK = -2,  /* arm64 has no such call */
	SYS_VFORK = -3, /* arm64 has no such call */
	SYS_MMAP = 222,
	SYS_MUNMAP = 215,
	SYS_BRK = 214,
	SYS_MREMAP = 216,
	SYS_MADVISE = 233,
	SYS_SHMAT = 196,
	SYS_SHMDT = 197,
	SYS_MLOCK = 228,
	SYS_MLOCKALL = 230,
	SYS_MLOCK2 = 284,
};

#define PC_OF(state) ((state)->pc)
#define BP_OF(state) ((state)->regs[29])
#define BX_OF(state) ((state)->regs[30])
#define RESULT_OF(state) ((state)->regs[0])
#define SYSCALL_OF(state) ((__s64)(state)->syscallno)

static __always_inline void read_call_arguments(const struct pt_regs *regs, __u64 out[6])
{
	out[0] = regs->regs[0];
	out[1] = regs->regs[1];
	out[2] = regs->regs[2];
	out[3] = regs->regs[3];
	out[4] = regs->regs[4];
	out[5] = regs->regs[5];
}

/* A system call's result overwrites its first argument in x0, so read the kernel's copy. */
static __always_inline void read_syscall_arguments(const struct pt_regs *regs, __u64 out[6])
{
	read_call_arguments(regs, out);
	out[0] = regs->orig_x0;
}

#define TIF_32BIT (1 << 22)

static __always_inline bool is_32_bit_call(void)
{
	return bpf_get_current_task_btf()->thread_info.flags & TIF_32BIT;
}

static __always_inline __u64 thread_pointer(void)
{
	return bpf_get_current_task_btf()->thread.uw.tp_value;
}

static __always_inline void read_caller(const __u64 *sp, const __u64 *bx, __u64 *out)
{
	*out = *bx % USER_ADDRESS_END;
}

#define MAX_FRAMES_IN_ALLOCATOR 8

/*
 * The return address has no fixed place on the stack. After a tail jump it is still in x30.
 * Otherwise it is in one of the frame records, {x29, x30}, that x29 leads to.
 */
static __always_inline bool is_still_on_stack(__u64 entry_sp, __u64 caller, __u64 bp, __u64 bx)
{
	__u64 record[2] = {bp, bx};

	for (int i = 0; i < MAX_FRAMES_IN_ALLOCATOR && record[0] < entry_sp; i++)
		if (bpf_probe_read_user(record, sizeof(record), (void *)record[0]))
			break;
	return record[1] % USER_ADDRESS_END == caller;
}
