/* Reads glibc's malloc arenas and their free lists from another process while it runs. */
#pragma once

#include "base/remote_memory.h"
#include "target/proc.h"

/*
 * Looks for main_arena in the writable mappings of the file at `libc_path`, which for a static
 * program is the program. 0 if it is not there, as before the first call to malloc.
 */
u64 glibc_arenas_find(const struct remote *remote, const struct proc_maps *maps,
		      const char *libc_path);

/*
 * Appends a struct address_range for the whole pages inside each free chunk, and each top chunk,
 * of every arena: what malloc_trim(0) would give back, where it is resident. The walk takes no
 * lock, so it is bounded and retried; -EAGAIN if it never saw consistent lists.
 */
int glibc_arenas_free_pages(const struct remote *remote, u64 main_arena, GArray *ranges);

/*
 * A walk costs one read for each arena and each chunk that it visits, and stops after this many
 * chunks: up to half of them unsorted ones, then the largest first. It never visits the bins of
 * chunks too small to hold a page, nor the fast bins and thread caches: it gives a lower bound.
 */
#define GLIBC_MAX_CHUNKS 32768

/*
 * The same walk, but the top chunks of the threads' arenas go to `untrimmable`: they are free, but
 * malloc_trim() does not release them. Each array gains disjoint ranges, in order of address.
 */
int glibc_arenas_walk(const struct remote *remote, u64 main_arena, GArray *trimmable,
		      GArray *untrimmable);
