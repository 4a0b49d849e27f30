/* Which allocators a binary holds, and where each of their probes goes. */
#pragma once

#include "binary/elf_file.h"
#include "bpf/abi.h"

struct plan_options {
	bool return_probes;         /* else returns are seen at each `ret` */
	const char *object;         /* --obj: only this file holds the heap allocator; or NULL */
	const char *symbols_prefix; /* or NULL */
};

struct probe {
	u64 file_offset;
	union hook hook;
	bool with_return_probe;
	bool is_extra; /* no block is missed without this probe, so it can be detached separately */
};

/*
 * The probes for one binary. It is reference counted and immutable, so the threads that attach
 * probes can share it.
 */
struct plan {
	int file_fd;
	const char *allocator; /* of the heap: "glibc", "jemalloc"; or NULL */
	const char *framework; /* "PyTorch", "BFC", "CUDA driver"; or NULL */
	bool is_driver;        /* if false, its SOURCE_DRIVER probes are a framework's OOM hooks */
	/*
	 * Arrays of struct probe, by event source. Frees and returns are attached first, so that no
	 * recorded block's free is missed.
	 */
	GArray *probes[UPROBE_SOURCE_COUNT];
	GPtrArray *skipped; /* the names of functions that are there but cannot be probed safely */
};

/* NULL if the file holds no allocator. A library other than an allocator is cheap to rule out. */
struct plan *plan_open(struct elf_file *elf, const char *path, bool is_executable,
		       const struct plan_options *options);
struct plan *plan_ref(struct plan *plan);
void plan_unref(struct plan *plan);
