/*
 * An *image* is the code mapped in one address space. It gives BPF the unwind tables, and resolves
 * the stacks that BPF sends back.
 */
#pragma once

#include "collect/loaded_binaries.h"
#include "collect/stack_ids.h"
#include "runtime/cpython/resolve_frames.h"

struct mapped_code {
	u64 start, end, file_offset;
	dev_t device;
	u64 inode;
	struct module *module; /* NULL if it could not be opened */
};

/* What the code of all address spaces (images) shares. */
struct image_context {
	struct kernel *kernel;
	struct catalog *catalog;
	struct modules *modules;
	struct traces *traces;
	const GPtrArray *own_names; /* from --own; or NULL */
};

struct image {
	const struct image_context *context;
	pid_t pid;
	struct process_state *state;
	struct root *root;
	struct reader_hold *readers;
	struct remote memory;
	GArray *code; /* struct mapped_code, by address */
	struct module *executable;
	struct expected *expected;    /* of a command that we started, or NULL */
	const struct cpython *python; /* or NULL */
	u64 python_bias;
	struct python_symbols *python_symbols;
	struct own_code *own; /* NULL without Python */
	struct stack_ids ids;
	bool is_light; /* the process is on standby, and needs no unwind tables */
	bool stale;    /* code has been mapped since the last refresh */
};

/* Starts with the code of `parent`, if it is not NULL, as a forked child does. */
struct image *image_open(const struct image_context *context, pid_t pid,
			 struct process_state *state, const struct image *parent, bool is_light);
void image_close(struct image *image);

/*
 * Resets the list of mapped code so that it is read again, since the process may have called exec.
 */
void image_reopen(struct image *image);
/* Reads the process's mappings, loads what is new, and tells BPF. */
int image_refresh(struct image *image);

void image_add_stack(struct image *image, const struct stack_event *event);
/* Makes BPF send the stacks that are still in use again, with new ids. */
void image_renew_ids(struct image *image);
/* Returns the captured stack for an id, or the empty one if that stack never arrived. */
struct trace *image_trace(const struct image *image, u64 stack_id);

/* The module with the heap allocator that the program's own calls reach, or NULL. */
const struct module *image_allocator(const struct image *image);
