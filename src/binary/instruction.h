/* Machine code, reduced to what the choice of a probe site depends on. */
#pragma once

#include "binary/elf_file.h"

enum flow {
	FLOW_NEXT,     /* to the next instruction, perhaps by way of a call */
	FLOW_RETURN,   /* to the caller */
	FLOW_JUMP,     /* to `target` */
	FLOW_BRANCH,   /* to `target`, or to the next instruction */
	FLOW_SLOT,     /* to the address that is stored at `target` */
	FLOW_TABLE,    /* to a case of a switch */
	FLOW_ANYWHERE, /* to a computed address */
};

/* Bit N of `writes` is integer argument N. */
#define MAX_REGISTER_ARGUMENTS 6
#define WRITES_SP (1u << MAX_REGISTER_ARGUMENTS)
#define WRITES_UNKNOWN (1u << (MAX_REGISTER_ARGUMENTS + 1))

struct instruction {
	u64 address, target;
	u8 size_bytes;
	u8 flow; /* enum flow */
	u8 writes;
	bool emulated;   /* by the kernel, when it is probed */
	bool is_padding; /* it does nothing */
	bool is_push;
	bool makes_syscall; /* when it is probed, on some kernels; seccomp may punish that */
};

/*
 * Appends the struct instruction of a stretch of code that starts with one. False unless all of it
 * decodes; what came before the trouble is kept.
 */
bool instructions_decode(struct elf_file *elf, const struct elf_symbol *code, GArray *out);
