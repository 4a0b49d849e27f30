/*
 * Finds the kind of memory that a mapping call creates. The innermost frames show whether an
 * allocator or the program itself made the call.
 */
#include "tracker/mapping_kind.h"

#include <sys/mman.h>

/* No arena of CPython is larger. */
#define PYTHON_ARENA_BYTES MIB
/* An allocator's own frames are within this many frames of its system call. */
#define ALLOCATOR_DEPTH 24

static bool has_any(const char *text, const char *const *parts)
{
	for (; text && *parts; parts++)
		if (strstr(text, *parts))
			return true;
	return false;
}

/* Before 2.34, glibc's file has its version in its name. */
static bool is_libc(const char *module)
{
	return g_str_has_prefix(module, "libc.") || g_str_has_prefix(module, "libc-2.") ||
	       g_str_has_prefix(module, "ld-musl");
}

static bool is_in_allocator(const struct frame *frame, u32 index)
{
	static const char *const libraries[] = {"jemalloc", "tcmalloc", "mimalloc", NULL};
	static const char *const entries[] = {"malloc",
					      "calloc",
					      "realloc",
					      "posix_memalign",
					      "sysmalloc",
					      "x_cgo_mmap",
					      "runtime.sysMmap",
					      "runtime.sysMmap.abi0",
					      "runtime.mmap",
					      "runtime.callCgoMmap",
					      NULL};
	static const char *const in_libc[] = {"malloc",   "calloc",         "realloc",
					      "memalign", "alloc_new_heap", NULL};

	if (has_any(frame->module, libraries) ||
	    (frame->function && g_strv_contains(entries, frame->function)))
		return true;
	if (!is_libc(frame->module ?: ""))
		return false;
	/* In a stripped libc, an unnamed caller of mmap() is nearly always the allocator. */
	return frame->function ? has_any(frame->function, in_libc) : index == 1;
}

/* A free-threaded CPython has its own copy of mimalloc, which holds all its objects. */
static bool is_in_python_mimalloc(const struct frame *frame)
{
	return frame->origin == ORIGIN_INTERPRETER && frame->function &&
	       g_str_has_prefix(frame->function + (*frame->function == '_'), "mi_");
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
		if (is_in_python_mimalloc(frame))
			return MEMORY_PYTHON_ARENA;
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
