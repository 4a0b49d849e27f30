/* Facts about x86-64. Include bpf/machine.h, which picks this file or arm64's. */
#pragma once

#define PAGE_BITS 12
/* Linux gives higher addresses only to a program that asks for them. */
#define USER_ADDRESS_BITS 47
/* How far a call moves the stack pointer. */
#define RETURN_ADDRESS_BYTES 8
/* How far below the thread pointer pthread_self() may be. */
#define PTHREAD_DISTANCE_BYTES 0

#define ELF_MACHINE EM_X86_64
#define ELF_RELOCATION(type) R_X86_64_##type

/* The kernel function of a system call has this prefix, followed by the call's name. */
#define SYSCALL_PREFIX "__x64_sys_"
/* A hook that sees the page faults of user space. */
#define FAULT_HOOK "raw_tp/page_fault_user"
