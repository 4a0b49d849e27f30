/*
 * Classifies a memory range as a glibc heap, a CPython arena or a stack, by its first or last
 * bytes.
 */
#include "runtime/range_kind.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "runtime/cpython/mimalloc.h"
#include "runtime/cpython/pools.h"
#include "runtime/glibc/chunks.h"

/*
 * The value that glibc stores in `futex_offset` of a thread's robust mutex list. It helps to
 * recognise a thread control block.
 */
#define ROBUST_LOCK_OFFSET (-32)
#define CONTROL_BLOCK_PAGES 2

static enum memory_kind kind_of_file(pid_t pid, const struct proc_mapping *mapping)
{
	/* A file system without a disk has major number 0. Most such mappings are on overlayfs. */
	if (major(mapping->device) ||
	    !(mapping->shared || g_str_has_prefix(mapping->path, "/dev/")))
		return MEMORY_FILE;
	auto_fd int fd = proc_open_mapping(pid, mapping);
	struct statfs system;

	if (fd < 0)
		return mapping->deleted ? MEMORY_SHARED : MEMORY_OWN_MAPPING;
	return !fstatfs(fd, &system) &&
			       (system.f_type == TMPFS_MAGIC || system.f_type == HUGETLBFS_MAGIC)
		       ? MEMORY_SHARED
		       : MEMORY_FILE;
}

/* The size of the block that glibc has mapped at `start`, by its header; or 0. */
static u64 glibc_chunk_bytes(const struct remote *memory, u64 start)
{
	u64 words[GLIBC_START_WORDS];

	return remote_read(memory, start, words, sizeof(words)) ? glibc_mapped_chunk_bytes(words)
								: 0;
}

static bool starts_glibc_heap(const struct remote *memory, u64 start)
{
	u64 words[GLIBC_START_WORDS];

	return start % GLIBC_LEAST_HEAP_BYTES == 0 &&
	       remote_read(memory, start, words, sizeof(words)) &&
	       glibc_thread_heap_bytes(start, words);
}

/* The size of CPython's arena at `start`, by the header of its first pool; or 0. */
static u64 python_arena_bytes(const struct remote *memory, u64 start)
{
	static const struct {
		u64 pool_bytes, arena_bytes;
	} layouts[] = {{16 * KIB, MIB}, {4 * KIB, MIB / 4}}; /* since CPython 3.10, and before */
	u64 words[PYTHON_POOL_HEADER_WORDS];

	for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
		u64 pool_bytes = layouts[i].pool_bytes;

		if (remote_read(memory, (start + pool_bytes - 1) & -pool_bytes, words,
				sizeof(words)) &&
		    python_pool_parse(words, pool_bytes, &(struct python_pool){0}))
			return layouts[i].arena_bytes;
	}
	return 0;
}

/*
 * Whether a thread's stack ends at `end`. glibc keeps the thread control block at the top of the
 * stack, on arm64 below the thread-local variables. We recognise the block by its empty list of
 * robust mutexes: two adjacent words that both hold the address of the second word.
 */
static bool ends_in_thread(const struct remote *memory, u64 end)
{
	u64 words[SMALL_PAGE_BYTES / sizeof(u64)];

	for (u64 page = 1; page <= CONTROL_BLOCK_PAGES; page++) {
		u64 first = end - page * sizeof(words);

		if (!remote_read(memory, first, words, sizeof(words)))
			continue;
		for (size_t i = 1; i < G_N_ELEMENTS(words); i++)
			if (words[i] == first + i * sizeof(u64) && words[i - 1] == words[i] &&
			    (i + 1 == G_N_ELEMENTS(words) ||
			     (s64)words[i + 1] == ROBUST_LOCK_OFFSET))
				return true;
	}
	return false;
}

/*
 * A thread's heap is a writable part followed by a reserved part. Look for its header only in
 * private anonymous memory, since reading a device's mapping can migrate pages.
 */
static bool is_rest_of_glibc_heap(const struct kind_hints *hints,
				  const struct proc_mapping *mapping, u64 start, u64 *end)
{
	const struct proc_mapping *used = hints->before;

	if (!used || !used->writable || used->inode || used->shared || used->end != mapping->start)
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(glibc_heap_sizes); i++) {
		u64 base = start - start % glibc_heap_sizes[i];

		if (base >= used->start && base < used->end &&
		    starts_glibc_heap(hints->memory, base)) {
			*end = MIN(*end, base + glibc_heap_sizes[i]);
			return true;
		}
	}
	return false;
}

static bool narrow(u64 start, u64 size_bytes, u64 *end)
{
	if (!size_bytes || size_bytes > *end - start)
		return false;
	*end = start + size_bytes;
	return true;
}

/* A segment of mimalloc's has a mapping of its own, unless it starts a whole arena. */
static bool starts_python_segments(const struct remote *memory, u64 start, u64 *end)
{
	bool is_in_arena;
	u64 size_bytes = mimalloc_segment_bytes(memory, start, &is_in_arena);

	return size_bytes && (is_in_arena || narrow(start, size_bytes, end));
}

enum memory_kind memory_kind_of_range(const struct kind_hints *hints,
				      const struct proc_mapping *mapping, u64 start, u64 *end)
{
	if (mapping->inode || mapping->shared)
		return kind_of_file(hints->pid, mapping);
	if (g_str_equal(mapping->path, "[stack]"))
		return MEMORY_THREAD_STACK;
	if (g_str_equal(mapping->path, "[heap]"))
		return MEMORY_HEAP;
	if (!mapping->writable)
		return hints->unknown_is_heap || is_rest_of_glibc_heap(hints, mapping, start, end)
			       ? MEMORY_HEAP
			       : MEMORY_OWN_MAPPING;
	if (narrow(start, glibc_chunk_bytes(hints->memory, start), end))
		return MEMORY_HEAP;
	if (hints->has_python && narrow(start, python_arena_bytes(hints->memory, start), end))
		return MEMORY_PYTHON_ARENA;
	if (hints->python_has_mimalloc && starts_python_segments(hints->memory, start, end))
		return MEMORY_PYTHON_ARENA;
	if (start == mapping->start && ends_in_thread(hints->memory, mapping->end))
		return MEMORY_THREAD_STACK;
	return hints->unknown_is_heap || starts_glibc_heap(hints->memory, start)
		       ? MEMORY_HEAP
		       : MEMORY_OWN_MAPPING;
}

static bool is_file_data(const struct proc_mapping *mapping)
{
	return mapping->inode && mapping->writable && !mapping->shared && mapping->offset;
}

enum mapping_use mapping_use_of(const struct remote *memory, const struct proc_mapping *mapping,
				const struct proc_mapping *before)
{
	bool is_anonymous = !mapping->inode && !mapping->shared && mapping->writable;

	if (is_file_data(mapping) && !proc_mapping_is_device(mapping))
		return USE_GLOBALS;
	if (!is_anonymous || g_str_equal(mapping->path, "[heap]"))
		return USE_OTHER;
	if (g_str_equal(mapping->path, "[stack]") || ends_in_thread(memory, mapping->end))
		return USE_STACK;
	return before && is_file_data(before) && before->end == mapping->start ? USE_GLOBALS
									       : USE_OTHER;
}
