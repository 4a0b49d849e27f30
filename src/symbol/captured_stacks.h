/* Stores captured stacks (traces). Native frames are symbolised only on demand. */
#pragma once

#include "base/hash_table.h"
#include "model/observation.h"
#include "symbol/source_file_access.h"

struct native_symbols;

/* A binary that captured stacks refer to. It must outlive them, but its symbols need not. */
struct code {
	const char *name;               /* the file name, without its folder */
	struct native_symbols *symbols; /* or NULL */
	struct table sites;             /* private */
	u64 used_ns;                    /* when `symbols` was last used */
};

/* A place in a program: in a binary, on a line of Python, or unknown. */
struct site;

/*
 * Stores one copy of each code location until traces_close(), and of each captured stack until
 * traces_sweep() frees it.
 */
struct traces;

struct traces *traces_open(struct catalog *catalog);
void traces_close(struct traces *traces);
struct readers *traces_readers(const struct traces *traces);

/*
 * Returns the code location of a native frame. `code` is NULL for an address that is in no binary.
 * Without line information, all the instructions that `faulted` in one function become one frame,
 * since an unrolled loop would otherwise give dozens. `reader` is the root folder and credentials
 * with which source text is read, for as long as it stays open in traces_readers().
 */
struct site *traces_native_site(struct traces *traces, struct code *code, u64 file_offset,
				bool faulted, const struct root *reader);
struct site *traces_frame_site(struct traces *traces, const struct frame *frame);
/* `sites` are ordered innermost first. */
struct trace *traces_intern(struct traces *traces, struct site *const *sites, u32 depth,
			    bool truncated);
/* Stands for a stack that was lost or never taken. */
struct trace *traces_empty(struct traces *traces);

/*
 * Limits each new captured stack to its `depth` innermost frames, plus its innermost line of the
 * user's Python code. Stacks that differ only further out are then merged. A depth of 0 removes the
 * limit.
 */
void traces_limit_depth(struct traces *traces, u32 depth);
/* How many captured stacks the depth limit has truncated. */
u64 traces_merged(const struct traces *traces);

struct trace_count {
	u32 count;
	size_t bytes;
};

/* Counts the captured stacks that are marked as held, and their bytes. */
struct trace_count traces_count_held(const struct traces *traces);
/* Frees each captured stack that is not marked as held, and takes the marks off the others. */
void traces_sweep(struct traces *traces);

/* Returns the trace's stack, and symbolises it on the first call. */
const struct stack *trace_stack(struct trace *trace);
/* Whether a native frame lies in a binary whose file name starts with `prefix`. Cheap. */
bool trace_passes_through(const struct trace *trace, const char *prefix);
/* Whether a native function's name matches the glob. This symbolises the trace. */
bool trace_calls(struct trace *trace, const char *pattern);
/*
 * Whether a frame in a binary whose file name starts with `prefix` is inside a try block that
 * catches the C++ type `type`, which is given as the symbol of its typeinfo object.
 */
bool trace_catches(struct trace *trace, const char *prefix, const char *type);
