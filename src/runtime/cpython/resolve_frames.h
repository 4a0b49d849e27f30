/* Resolves the Python frames that BPF captured, and merges them into the native stack. */
#pragma once

#include "base/remote_memory.h"
#include "model/stack.h"
#include "runtime/cpython/binary.h"
#include "symbol/user_packages.h"
#include "target/root_filesystem.h"

/* A cache of one process's code objects. */
struct python_symbols;

/* `python` must outlive the result. `root` may be NULL. */
struct python_symbols *python_symbols_open(struct catalog *catalog, const struct cpython *python,
					   u64 bias, struct remote remote, struct root *root);
void python_symbols_close(struct python_symbols *symbols);
/* Changes the root folder through which source text is read, and drops the cached lines. */
void python_symbols_set_root(struct python_symbols *symbols, struct root *root);
/*
 * Sets which packages count as user code. Call it before any frame is resolved. `own` must outlive
 * `symbols`.
 */
void python_symbols_set_own(struct python_symbols *symbols, const struct own_code *own);

/*
 * Resolves a captured frame. Call it soon after the capture, because code objects get freed.
 * Results are cached, in bounded memory. A code object that can no longer be read gives a frame
 * without a function, never another object's name.
 */
const struct frame *python_symbols_resolve(struct python_symbols *symbols,
					   const struct python_frame *frame, bool inferred);

/* What python_splice() needs to know about a native frame. */
struct native_place {
	u64 sp;       /* the stack pointer within the frame */
	bool is_eval; /* the frame is in CPython's eval loop; see cpython_is_eval() */
};

/*
 * Sets `before[i]` to the index of the native frame that Python frame i goes just inside of, or to
 * `native_count` for the outer end of the stack. The indexes never decrease.
 */
void python_splice(const struct cpython *python, const struct native_place *natives,
		   u32 native_count, const struct python_frame *frames, u32 frame_count,
		   bool inferred, s32 *before);
