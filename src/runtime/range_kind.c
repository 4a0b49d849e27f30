/* Recognises glibc's heaps, CPython's arenas and threads' stacks by what they start or end with. */
#include "runtime/range_kind.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

/* glibc aligns the heaps of its threads' arenas to their greatest size. */
#define GLIBC_HEAP_BYTES (64 * MIB)
#define GLIBC_IS_MMAPPED 2

static enum memory_kind kind_of_file(pid_t pid, const struct proc_mapping *mapping)
{
	/* A file system without a disk has no major number; most such mappings are of overlays. */
	if (major(mapping->device) ||
	    !(mapping->shared || g_str_has_prefix(mapping->path, "/dev/")))
		return MEMORY_FILE;
	auto_fd int fd = proc_open_mapping(pid, mapping);
	struct statfs system;

	if (fd < 0)
		return mapping->deleted ? MEMORY_SHARED : MEMORY_OWN_MAPPING;
	return !fstatfs(fd, &system) && system.f_type == TMPFS_MAGIC ? MEMORY_SHARED : MEMORY_FILE;
}

/* The size of the block that glibc has mapped at `start`, by its header; or 0. */
static u64 glibc_chunk_bytes(const struct remote *memory, u64 start)
{
	u64 header[2];

	if (!remote_read(memory, start, header, sizeof(header)) || header[0] ||
	    header[1] % PAGE_BYTES != GLIBC_IS_MMAPPED)
		return 0;
	return header[1] - GLIBC_IS_MMAPPED;
}

/* Any mapping can happen to be aligned as a thread's heap is, so its header has to fit too. */
static bool starts_glibc_heap(const struct remote *memory, u64 start)
{
	struct {
		u64 arena, previous, size_bytes, writable_bytes;
	} heap;

	return start % GLIBC_HEAP_BYTES == 0 && remote_read(memory, start, &heap, sizeof(heap)) &&
	       heap.arena && heap.size_bytes && heap.size_bytes <= heap.writable_bytes &&
	       heap.writable_bytes <= GLIBC_HEAP_BYTES && heap.writable_bytes % PAGE_BYTES == 0;
}

/* The size of CPython's arena at `start`, by the header of its first pool; or 0. */
static u64 python_arena_bytes(const struct remote *memory, u64 start)
{
	static const struct {
		u64 pool_bytes, arena_bytes;
	} layouts[] = {{16 * KIB, MIB}, {4 * KIB, MIB / 4}}; /* since CPython 3.10, and before */
	struct {
		u64 links[4];
		u32 arena, size_class, next_offset, last_offset;
	} pool;

	for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
		u64 pool_bytes = layouts[i].pool_bytes;

		if (remote_read(memory, (start + pool_bytes - 1) & -pool_bytes, &pool,
				sizeof(pool)) &&
		    pool.size_class < 32 &&
		    pool.last_offset == pool_bytes - 16ULL * (pool.size_class + 1))
			return layouts[i].arena_bytes;
	}
	return 0;
}

/* glibc keeps a thread's control block at the top of its stack. It points at itself, twice. */
static bool ends_in_thread(const struct remote *memory, u64 end)
{
	u64 words[PAGE_BYTES / sizeof(u64)], first = end - sizeof(words);

	if (!remote_read(memory, first, words, sizeof(words)))
		return false;
	for (size_t i = 0; i + 2 < G_N_ELEMENTS(words); i++)
		if (words[i] == first + i * sizeof(u64) && words[i + 2] == words[i])
			return true;
	return false;
}

/*
 * A thread's heap is a writable start and a reserved rest. Its header is looked for only in plain
 * memory, since reading a device's mapping can move pages.
 */
static bool is_rest_of_glibc_heap(const struct kind_hints *hints,
				  const struct proc_mapping *mapping, u64 start, u64 *end)
{
	const struct proc_mapping *used = hints->before;
	u64 base = start - start % GLIBC_HEAP_BYTES;

	if (!used || !used->writable || used->inode || used->shared ||
	    used->end != mapping->start || base < used->start || base >= used->end ||
	    !starts_glibc_heap(hints->memory, base))
		return false;
	*end = MIN(*end, base + GLIBC_HEAP_BYTES);
	return true;
}

static bool narrow(u64 start, u64 size_bytes, u64 *end)
{
	if (!size_bytes || size_bytes > *end - start)
		return false;
	*end = start + size_bytes;
	return true;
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
	if (start == mapping->start && ends_in_thread(hints->memory, mapping->end))
		return MEMORY_THREAD_STACK;
	return hints->unknown_is_heap || starts_glibc_heap(hints->memory, start)
		       ? MEMORY_HEAP
		       : MEMORY_OWN_MAPPING;
}
