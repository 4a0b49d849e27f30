/* The process of which a census is taken, and all the means of reading it. */
#pragma once

#include "census/time_limit.h"
#include "model/frameworks.h"
#include "runtime/cpython/heap.h"
#include "runtime/torch/allocator.h"
#include "target/proc.h"
#include "target/resident_map.h"
#include "target/root_filesystem.h"

struct census_limits {
	u32 max_nodes;
	double max_s;
	const int *cancelled; /* another thread sets it to cancel the census; or NULL */
	/* The census is brief if that leaves at most this many bytes in doubt. With 0 it never is.
	 */
	s64 max_doubtful_bytes;
};

/* More bytes in doubt than this are someone's data, and not only the libraries' own objects. */
#define LIBRARY_BYTES ((s64)(512 * MIB))

/* A framework's cache on one GPU. */
struct census_cache {
	u32 ordinal;
	struct cache_counters counters;
	struct table block_sizes; /* struct census_block */
	enum framework framework;
	bool is_default; /* for CuPy: it is the default pool, and not one that the job made */
	/* What PyTorch counts besides `counters`, although other code has unmapped it. */
	struct cache_counters unmapped;
};

struct census_block {
	u64 address, size_bytes;
};

struct census_subject {
	pid_t pid, thread;
	struct census_limits limits;
	struct proc_maps maps;
	struct resident_map resident;
	/*
	 * `memory` reads through a cache, and `direct` does not. Both fail once the time limit has
	 * passed, which ends every loop that reads.
	 */
	struct remote memory, direct;
	struct python_heap *python; /* NULL if it has no CPython that we can read */
	char unread_python[16];     /* the version of a CPython that we cannot read */
	GArray *caches;             /* struct census_cache */
	struct root *root;          /* the process's root file system; or NULL */
	struct own_code *own;       /* says which packages are the user's own; or NULL */
	/* Not set in a watch, whose owners and roles must still hold once the job has woken. */
	bool leaves_out_unmapped;

	/* The remaining fields are private to target_process.c. */
	struct page_cache *page_cache;
	struct remote untimed_memory, untimed_direct;
	struct cpython_layout layout;
	struct time_limit time_limit;
	u64 read_count;
	bool is_late;
};

/*
 * Logs nothing. A forked child has a copy of its parent's GPU allocator but none of the GPU memory,
 * so `with_gpus` says whether to count GPU memory.
 */
int census_subject_open(pid_t pid, bool with_gpus, struct census_limits limits,
			struct census_subject **out);
/* Returns a target process with no mappings and no pages, for a test to fill in. */
struct census_subject *census_subject_of(struct remote memory, struct remote direct,
					 struct census_limits limits);
/*
 * Determines which installed packages count as user code. `given` has the --own values, or is NULL.
 */
void census_subject_find_own(struct census_subject *subject, const GPtrArray *given);
void census_subject_close(struct census_subject *subject);
/* Restarts the time limit, so that reads may continue for `seconds` from this call. */
void census_subject_allow(struct census_subject *subject, double seconds);
/* Reads the GPU caches. Call it just after reading the tensors, so that the two agree closely. */
void census_subject_read_caches(struct census_subject *subject);
/* The bytes that those caches have reserved, or only those that they have handed out. */
s64 census_subject_cached_bytes(const struct census_subject *subject, bool only_allocated);
/* False once the process is killed, or its address space has gone, as at an exit or an exec. */
bool census_subject_is_alive(const struct census_subject *subject);
/* While `is_on` is set, reads through `memory` bypass the cache. Each call empties the cache. */
void census_subject_keep_fresh(struct census_subject *subject, bool is_on);
/*
 * Adds the pages of `range` that became resident after the census began. Returns whether any page
 * of the range is resident.
 */
bool census_subject_add_new_pages(struct census_subject *subject, struct address_range range);
/*
 * Whether an object may be at `address`: false in a file mapping, where none is allocated. An
 * address outside `maps` may be in a newer mapping.
 */
bool census_subject_may_have_object(const struct census_subject *subject, u64 address);
