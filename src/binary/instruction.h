/* Decoded machine code, with only what is needed to place probes and to infer unwind rules. */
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

enum effect {
	EFFECT_NONE,
	EFFECT_MOVE_SP,      /* by `amount` */
	EFFECT_PUSH_BP,      /* moves sp by `amount`, and stores the frame pointer */
	EFFECT_SET_BP,       /* to the stack pointer */
	EFFECT_SP_FROM_BP,   /* plus `amount` */
	EFFECT_LOSE_SP,      /* any other write to the stack pointer */
	EFFECT_CLEAR_BP,     /* to zero */
	EFFECT_CALL,         /* of `target`, or of 0 if it is computed */
	EFFECT_TAKE_ADDRESS, /* of `target` */
	EFFECT_TRAP,
	EFFECT_NAME_SIGRETURN, /* selects rt_sigreturn as the next system call */
	EFFECT_SYSCALL,
};

/* Bit N of `writes` is set if the instruction writes the register of integer argument N. */
#define MAX_REGISTER_ARGUMENTS 6
#define WRITES_SP (1u << MAX_REGISTER_ARGUMENTS)
#define WRITES_UNKNOWN (1u << (MAX_REGISTER_ARGUMENTS + 1))

struct instruction {
	u64 address, target;
	s32 amount;
	u8 size_bytes;
	u8 effect; /* enum effect */
	u8 flow;   /* enum flow */
	u8 writes;
	bool emulated;   /* by the kernel, when it is probed */
	bool is_padding; /* it does nothing */
	bool is_push;
	/*
	 * On some kernels a probe here makes a system call, for which a seccomp filter may kill the
	 * process.
	 */
	bool is_unsafe_to_probe;
};

/*
 * Appends a struct instruction for each instruction in `code`, which must start at an instruction
 * boundary. Returns false if some bytes do not decode; the instructions before them are kept.
 */
bool instructions_decode(struct elf_file *elf, const struct elf_symbol *code, GArray *out);
/* Finds the instruction that starts at `address` in a sorted array. `index` may be NULL. */
bool instructions_find(GArray *code, u64 address, u32 *index);
/* The same as instructions_decode(), for code that has been read. */
bool instructions_decode_bytes(const u8 *bytes, size_t size, u64 address, GArray *out);
