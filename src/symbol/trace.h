/* Stacks as they were captured. Native frames are symbolised only when somebody asks. */
#pragma once

#include "base/hash_table.h"
#include "model/fact.h"
#include "symbol/readers.h"

struct native_symbols;

/* A binary, as far as traces need it. It must outlive them, but its symbols need not. */
struct code {
	const char *name;               /* the file's, without its folder */
	struct native_symbols *symbols; /* or NULL */
	struct table sites;             /* private */
	u64 used_ns;                    /* when `symbols` were last asked */
};

/* A place in a program: in a binary, on a line of Python, or unknown. */
struct site;

/* Holds each site once, until it closes, and each trace once, until it is swept. */
struct traces;

struct traces *traces_open(struct catalog *catalog);
void traces_close(struct traces *traces);
struct readers *traces_readers(const struct traces *traces);

/*
 * `code` is NULL for an address that is in no binary. Where there are no lines, the instructions
 * that `faulted` in one function become one frame: an unrolled loop would otherwise be dozens.
 * Source text comes through `reader`, for as long as something holds it among traces_readers().
 */
struct site *traces_native_site(struct traces *traces, struct code *code, u64 file_offset,
				bool faulted, const struct root *reader);
struct site *traces_frame_site(struct traces *traces, const struct frame *frame);
/* Innermost first. */
struct trace *traces_intern(struct traces *traces, struct site *const *sites, u32 depth,
			    bool truncated);
/* Stands for a stack that was lost or never taken. */
struct trace *traces_empty(struct traces *traces);

/*
 * From now on a new trace keeps only that many of its innermost sites, and its innermost line of
 * the user's Python. So traces that differ further out are merged. 0 lifts the limit.
 */
void traces_limit_depth(struct traces *traces, u32 depth);
/* How many have been cut short by that. */
u64 traces_merged(const struct traces *traces);

struct trace_count {
	u32 count;
	size_t bytes;
};

/* Of those that are marked as held. */
struct trace_count traces_count_held(const struct traces *traces);
/* Frees each trace that is not marked as held, and takes the marks off the others. */
void traces_sweep(struct traces *traces);

/* Gives it its stack, if it has none yet. */
const struct stack *trace_stack(struct trace *trace);
/* Whether a native frame lies in a binary whose file name starts with `prefix`. Cheap. */
bool trace_passes_through(const struct trace *trace, const char *prefix);
/* Whether a native function's name matches the glob. This symbolises the trace. */
bool trace_calls(struct trace *trace, const char *pattern);
/*
 * Whether a frame in such a binary is within a try block that catches a C++ type, which is given
 * by the symbol of its typeinfo object.
 */
bool trace_catches(struct trace *trace, const char *prefix, const char *type);
