/* Reads the registers and system calls of an x86-64 thread. */
#pragma once

enum {
	SYS_WRITE = 1,
	SYS_PWRITE = 18,
	SYS_WRITEV = 20,
	SYS_PWRITEV = 296,
	SYS_PWRITEV2 = 328,
	SYS_SENDFILE = 40,
	SYS_COPY_FILE_RANGE = 326,
	SYS_FTRUNCATE = 77,
	SYS_FALLOCATE = 285,
	SYS_CLONE = 56,
	SYS_CLONE3 = 435,
	SYS_FORK = 57,
	SYS_VFORK = 58,
	SYS_MMAP = 9,
	SYS_MUNMAP = 11,
	SYS_BRK = 12,
	SYS_MREMAP = 25,
	SYS_MADVISE = 28,
	SYS_SHMAT = 30,
	SYS_SHMDT = 67,
	SYS_MLOCK = 149,
	SYS_MLOCKALL = 151,
	SYS_MLOCK2 = 325,
};

#define PC_OF(regs) ((regs)->ip)
/* The two registers that the unwinder follows, beside the stack pointer. */
#define BP_OF(regs) ((regs)->bp)
#define BX_OF(regs) ((regs)->bx)
#define RESULT_OF(regs) ((regs)->ax)
/* -1 if the thread entered the kernel by a fault or an interrupt. */
#define SYSCALL_OF(regs) ((__s64)(regs)->orig_ax)

static __always_inline void read_call_arguments(const struct pt_regs *regs, __u64 out[6])
{
	out[0] = regs->di;
	out[1] = regs->si;
	out[2] = regs->dx;
	out[3] = regs->cx;
	out[4] = regs->r8;
	out[5] = regs->r9;
}

/* This also works when the system call has ended. */
static __always_inline void read_syscall_arguments(const struct pt_regs *regs, __u64 out[6])
{
	read_call_arguments(regs, out);
	out[3] = regs->r10;
}

#define TS_COMPAT 2

/* A 32-bit system call has other numbers and registers. */
static __always_inline bool is_32_bit_call(void)
{
	return bpf_get_current_task_btf()->thread_info.status & TS_COMPAT;
}

static __always_inline __u64 thread_pointer(void)
{
	return bpf_get_current_task_btf()->thread.fsbase;
}

/* Reads a function's return address, at its entry or at a `ret`. */
static __always_inline void read_caller(const __u64 *sp, const __u64 *bx, __u64 *out)
{
	bpf_probe_read_user(out, sizeof(*out), (void *)*sp);
}

/*
 * Whether a function that was entered with `entry_sp` and `caller` has not been left, by longjmp()
 * or an exception. `bp` and `bx` are the registers at the entry of a later call.
 */
static __always_inline bool is_still_on_stack(__u64 entry_sp, __u64 caller, __u64 bp, __u64 bx)
{
	__u64 word = 0;

	bpf_probe_read_user(&word, sizeof(word), (void *)entry_sp);
	return word == caller;
}
