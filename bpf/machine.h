/* Facts about the processor and its pages, for the BPF programs and user space alike. */
#pragma once

/* ARCH_FILE(name) is the header of that name for the architecture that we are built for. */
#define ARCH_QUOTED(path) #path
#if defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
// clang-format off
#define ARCH_FILE(name) ARCH_QUOTED(bpf/arch/aarch64/name)
#else
#define ARCH_FILE(name) ARCH_QUOTED(bpf/arch/x86_64/name)
// clang-format on
#endif

#include ARCH_FILE(machine.h)

/* The size of a page on this machine. On arm64 it is not a constant. */
#define PAGE_BYTES (1ULL << PAGE_BITS)
/* A huge page is all that one page of page table entries maps. */
#define HUGE_PAGE_BYTES (PAGE_BYTES * (PAGE_BYTES / 8))

/*
 * The smallest page of any machine, for buffers and tables of a fixed size. A read that stays
 * within one such page never crosses into another mapping.
 */
#define SMALL_PAGE_BITS 12
#define SMALL_PAGE_BYTES (1ULL << SMALL_PAGE_BITS)

#define USER_ADDRESS_END (1ULL << USER_ADDRESS_BITS)
