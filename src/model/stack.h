/* Symbolised frames and stacks. A catalog owns them; equal ones are the same pointer. */
#pragma once

#include "base/base.h"

enum frame_kind {
	FRAME_NATIVE,
	FRAME_PYTHON,
	FRAME_KERNEL,
};

/*
 * Whose code a frame is in. This decides which frame a report shows first, and which it collapses.
 */
enum frame_origin {
	ORIGIN_USER,
	ORIGIN_LIBRARY,     /* a framework or another installed package */
	ORIGIN_INTERPRETER, /* CPython's own native code */
	ORIGIN_RUNTIME,     /* libc, the C++ runtime, an allocator, the loader, the driver */
};

/* Strings are raw bytes from a target, or NULL when unknown. Each output escapes them. */
struct frame {
	u64 digest; /* a hash of its content, so the same in any catalog */
	enum frame_kind kind;
	enum frame_origin origin;
	const char *function;
	const char *module; /* the binary's file name, without its folder */
	const char *file;
	const char *source; /* the text of `line`, trimmed */
	u32 line;           /* 0 when unknown */
	u64 offset;         /* into the module's file; set only where `line` is unknown */
	bool inlined;
	bool inferred; /* taken from another thread's stack */
};

struct stack {
	u64 serial; /* never reused within its catalog, unlike its address */
	u64 digest; /* a hash of its content, so the same in any catalog */
	int references;
	u32 depth;
	bool truncated;               /* it does not reach the thread's entry */
	const struct frame *lead;     /* the frame that reports show first; NULL if depth is 0 */
	const struct frame *frames[]; /* innermost first */
};

/*
 * A catalog interns strings, frames and stacks, and is thread-safe. What it returns is immutable
 * and lives until it is closed, except for the stacks that catalog_sweep() frees.
 */
struct catalog;

struct catalog *catalog_open(void);
void catalog_close(struct catalog *catalog);

/* NULL gives NULL. */
const char *catalog_string(struct catalog *catalog, const char *text);
/* Copies `draft` and its strings; its digest is ignored. */
const struct frame *catalog_frame(struct catalog *catalog, const struct frame *draft);
const struct stack *catalog_stack(struct catalog *catalog, const struct frame *const *frames,
				  u32 depth, bool truncated);
/* Frees each stack that is not held. */
void catalog_sweep(struct catalog *catalog);

/* Add or drop a reference, which protects a stack from catalog_sweep(). Both accept NULL. */
void stack_hold(const struct stack *stack);
void stack_release(const struct stack *stack);
/* Releases the stack in `*held`, and holds `stack` there instead. */
void stack_replace(const struct stack **held, const struct stack *stack);

/* Returns a pointer that, together with the frame's line number, identifies its line of code. */
const void *frame_site(const struct frame *frame);
/*
 * Whether the frames shown first for two stacks are on the same line. An empty or NULL stack
 * matches none.
 */
bool same_line(const struct stack *a, const struct stack *b);

/* Whether the function, module or file name contains one of `marks`, a NULL-terminated list. */
bool frame_has_mark(const struct frame *frame, const char *const *marks);
bool stack_has_mark(const struct stack *stack, const char *const *marks);
