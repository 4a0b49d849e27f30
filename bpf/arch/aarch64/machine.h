/* Facts about arm64. Each name is explained in x86-64's file. */
#pragma once

/* Pages have 4, 16 or 64 KiB, as the kernel was built. */
#ifdef __bpf__
const volatile unsigned int page_bits = 12; /* set before loading */
#define PAGE_BITS page_bits
#else
#include <unistd.h>
#define PAGE_BITS __builtin_ctz(getpagesize())
#endif

#define USER_ADDRESS_BITS 48
/* A call leaves its return address in the register x30. */
#define RETURN_ADDRESS_BYTES 0
/* The C library's thread structure ends at the thread pointer. Its size differs between releases.
 */
#define PTHREAD_DISTANCE_BYTES 4096

#define ELF_MACHINE EM_AARCH64
#define ELF_RELOCATION(type) R_AARCH64_##type

#define SYSCALL_PREFIX "__arm64_sys_"
/* arm64 has no tracepoint for faults. A program can be attached to this function from Linux 6.4. */
#define FAULT_HOOK "fentry/do_mem_abort"
