/*
 * How to find a frame's caller. On x86-64, `bp` and `bx` are rbp and rbx, and the return address is
 * just below the CFA. On arm64 they are x29 and x30, which has the return address; only the first
 * four kinds of rule are used there.
 */
#pragma once

enum unwind_kind {
	UNWIND_NONE,     /* no usable information: try the frame pointer */
	UNWIND_END,      /* the thread's entry */
	UNWIND_SP,       /* CFA = rsp + cfa_offset */
	UNWIND_BP,       /* CFA = rbp + cfa_offset */
	UNWIND_BX,       /* CFA = rbx + cfa_offset */
	UNWIND_DEREF_SP, /* CFA = *(rsp + cfa_offset) + cfa_addend */
	UNWIND_DEREF_BP, /* CFA = *(rbp + cfa_offset) + cfa_addend */
	UNWIND_PLT,      /* CFA = rsp + 8, or rsp + 16 if rip % 16 >= cfa_offset */
	UNWIND_SIGNAL,   /* a signal trampoline: rsp points at a ucontext_t */
};

/* Where the caller's value of a register is. */
enum unwind_saved {
	SAVED_UNCHANGED,
	SAVED_AT_CFA, /* at CFA + offset */
	SAVED_AT_BP,  /* at this frame's rbp + offset, in a realigned frame */
	SAVED_LOST,
};

struct unwind_rule {
	int cfa_offset;
	short cfa_addend;
	short bp_offset, bx_offset;
	unsigned char kind;               /* enum unwind_kind */
	unsigned char bp_saved, bx_saved; /* enum unwind_saved */
	unsigned char unused[3];          /* zero */
};

_Static_assert(sizeof(struct unwind_rule) == 16, "shared with BPF");
