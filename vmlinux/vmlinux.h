/* The kernel types that the BPF programs use. Field offsets are relocated at load time. */
#pragma once

/* Makes libbpf's headers use the kernel's names for registers. */
#define __VMLINUX_H__

typedef signed char __s8;
typedef unsigned char __u8;
typedef short __s16;
typedef unsigned short __u16;
typedef int __s32;
typedef unsigned int __u32;
typedef long long __s64;
typedef unsigned long long __u64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;
typedef _Bool bool;

enum {
	false,
	true,
};

enum bpf_map_type {
	BPF_MAP_TYPE_HASH = 1,
	BPF_MAP_TYPE_ARRAY = 2,
	BPF_MAP_TYPE_PERCPU_ARRAY = 6,
	BPF_MAP_TYPE_ARRAY_OF_MAPS = 12,
	BPF_MAP_TYPE_RINGBUF = 27,
};

enum {
	BPF_ANY = 0,
	BPF_NOEXIST = 1,
	BPF_F_NO_PREALLOC = 1,
	BPF_F_MMAPABLE = 1 << 10,
	BPF_RB_NO_WAKEUP = 1,
	BPF_RB_FORCE_WAKEUP = 2,
	BPF_RB_AVAIL_DATA = 0,
};

/* Fixed by the ABI, so not relocated. */
struct pt_regs {
#ifdef __TARGET_ARCH_arm64
	unsigned long regs[31], sp, pc, pstate, orig_x0;
	int syscallno;
#else
	unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax;
	unsigned long ip, cs, flags, sp, ss;
#endif
};

/* Read whole, as an element of an array; unchanged since Linux 4.15. */
struct upid {
	int nr;
	__u64 namespace;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct mm_struct {
	unsigned long start_code, start_stack;
	struct file *exe_file;
};

struct kmem_cache {
	unsigned int size;
	unsigned int allocflags;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct return_instance {
	unsigned long stack;
	unsigned long orig_ret_vaddr;
	struct return_instance *next;
};

struct trace_uprobe {
	unsigned long offset;
};

struct uprobe_dispatch_data {
	struct trace_uprobe *tu;
};

struct uprobe_task {
	unsigned long vaddr;
	struct return_instance *return_instances;
};

struct thread_struct {
	unsigned long fsbase; /* x86-64 */
	struct {
		unsigned long tp_value;
	} uw; /* arm64 */
};

struct thread_info {
	unsigned long flags;
	__u32 status; /* x86-64 */
};

typedef struct {
	int counter;
} atomic_t;

struct signal_struct {
	atomic_t live;
	struct mm_struct *oom_mm;
};

struct super_block {
	__u32 s_dev;
	unsigned long s_magic;
};

struct inode {
	unsigned short i_mode;
	unsigned long i_ino;
	long long i_size;
	struct super_block *i_sb;
};

struct qstr {
	const unsigned char *name;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
};

struct path {
	struct dentry *dentry;
};

struct file {
	struct path f_path;
	struct inode *f_inode;
};

struct fdtable {
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

typedef struct {
	__u32 val;
} kuid_t, kgid_t;

struct cred {
	kuid_t fsuid;
	kgid_t fsgid;
	/* Its members changed in Linux 6.3, but the first 32 capabilities still come first. */
	struct {
		__u64 val;
	} cap_effective;
};

struct task_struct {
	struct thread_info thread_info;
	int pid;
	int tgid;
	int pagefault_disabled;
	struct mm_struct *mm;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	const struct cred *real_cred;
	struct files_struct *files;
	struct signal_struct *signal;
	unsigned long sas_ss_sp, sas_ss_size;
	struct uprobe_task *utask;
	struct thread_struct thread;
};

#pragma clang attribute pop
