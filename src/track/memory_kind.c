#include "track/memory_kind.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

/* glibc aligns the heaps of its threads' arenas to their greatest size. */
#define GLIBC_HEAP_BYTES (64 * MIB)
/* An arena is this since CPython 3.10, and a quarter of it before. */
#define PYTHON_ARENA_BYTES MIB
/* An allocator's own frames lie this close to its system call. */
#define ALLOCATOR_DEPTH 24

static bool has_any(const char *text, const char *const *parts)
{
	for (; text && *parts; parts++)
		if (strstr(text, *parts))
			return true;
	return false;
}

static bool is_in_allocator(const struct frame *frame, u32 index)
{
	static const char *const libraries[] = {"jemalloc", "tcmalloc", "mimalloc", NULL};
	static const char *const entries[] = {"malloc",         "calloc",    "realloc",
					      "posix_memalign", "sysmalloc", NULL};
	static const char *const in_libc[] = {"malloc",   "calloc",         "realloc",
					      "memalign", "alloc_new_heap", NULL};

	if (has_any(frame->module, libraries) ||
	    (frame->function && g_strv_contains(entries, frame->function)))
		return true;
	if (!frame->module || !(g_str_has_prefix(frame->module, "libc.") ||
				g_str_has_prefix(frame->module, "ld-musl")))
		return false;
	/* In a stripped libc, nearly all that calls mmap() and has no name is the allocator. */
	return frame->function ? has_any(frame->function, in_libc) : index == 1;
}

enum memory_kind memory_kind_of_call(const struct mapping_event *event, const struct stack *stack)
{
	const struct frame *caller = NULL;

	if (event->backing != BACKING_NONE)
		return event->backing == BACKING_FILE ? MEMORY_FILE : MEMORY_SHARED;
	if (event->call == CALL_BRK)
		return MEMORY_HEAP;
	if (event->call == CALL_MMAP && event->flags & MAP_STACK)
		return MEMORY_THREAD_STACK;
	for (u32 i = 0; stack && i < MIN(stack->depth, ALLOCATOR_DEPTH); i++) {
		const struct frame *frame = stack->frames[i];

		if (frame->kind != FRAME_NATIVE)
			break;
		if (!caller && frame->function && strstr(frame->function, "pthread_create"))
			return MEMORY_THREAD_STACK;
		if (is_in_allocator(frame, i))
			return MEMORY_HEAP;
		if (!caller && frame->origin != ORIGIN_RUNTIME)
			caller = frame;
	}
	if (caller && caller->origin == ORIGIN_INTERPRETER &&
	    event->size_bytes <= PYTHON_ARENA_BYTES)
		return MEMORY_PYTHON_ARENA;
	return MEMORY_OWN_MAPPING;
}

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

enum memory_kind memory_kind_of_mapping(pid_t pid, const struct proc_mapping *mapping,
					bool unknown_is_heap)
{
	if (mapping->inode || mapping->shared)
		return kind_of_file(pid, mapping);
	if (g_str_equal(mapping->path, "[stack]"))
		return MEMORY_THREAD_STACK;
	if (g_str_equal(mapping->path, "[heap]") || unknown_is_heap)
		return MEMORY_HEAP;
	/* Such a heap is a writable start and a reserved rest, which ends on the boundary. */
	u64 edge = mapping->writable ? mapping->start : mapping->end;

	return edge % GLIBC_HEAP_BYTES == 0 ? MEMORY_HEAP : MEMORY_OWN_MAPPING;
}
