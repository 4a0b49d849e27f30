/*
 * gc.freeze() moves every object to the collector's permanent generation. Its place in the
 * interpreter's state differs between releases, so it is found by its shape: it follows the three
 * ordinary generations, and up to CPython 3.13 a pointer to the first of them.
 */
#include "runtime/cpython/frozen_objects.h"

#define MAX_INTERPRETERS 64
#define SEARCHED_BYTES (16 * KIB)
#define MAX_OBJECTS 4096
#define ORDINARY_GENERATIONS 3
/* The low bits of a link are the collector's flags. */
#define LINK_MASK (~3ULL)

/* A generation starts with the same two links that precede each of its objects. */
enum {
	NEXT = 0,
	PREVIOUS = 8,
	LINKS_BYTES = 16,
	THRESHOLD_AND_COUNT = 16,
	GENERATION_BYTES = 24,
};

static u64 link_at(const struct python_heap *heap, u64 address)
{
	return python_heap_word(heap, address) & LINK_MASK;
}

/* The ordinary generations change while they are read, so their links are not followed. */
static bool follows_generations(const struct python_heap *heap, u64 address)
{
	u64 first = address - ORDINARY_GENERATIONS * (u64)GENERATION_BYTES;

	if (python_heap_word(heap, address - sizeof(u64)) == first - sizeof(u64))
		return true;
	for (u64 at = first; at < address; at += GENERATION_BYTES)
		if (!link_at(heap, at + NEXT) || !link_at(heap, at + PREVIOUS))
			return false;
	return true;
}

static bool is_permanent_generation(const struct python_heap *heap, u64 address)
{
	u64 next = link_at(heap, address + NEXT);

	return next && !python_heap_word(heap, address + THRESHOLD_AND_COUNT) &&
	       follows_generations(heap, address) && link_at(heap, next + PREVIOUS) == address;
}

/* CPython 3.12 also moves immortal objects there. Their reference count is negative. */
static bool has_mortal_object(struct python_heap *heap, u64 generation)
{
	struct python_object object;
	u64 at = link_at(heap, generation + NEXT);

	for (u32 i = 0; at && at != generation && i < MAX_OBJECTS; i++) {
		if (python_heap_object(heap, at + LINKS_BYTES, &object) &&
		    (s32)python_heap_word(heap, object.address) > 0)
			return true;
		at = link_at(heap, at + NEXT);
	}
	return false;
}

bool python_has_frozen_objects(struct python_heap *heap)
{
	const struct cpython_layout *layout = heap->layout;
	u64 state =
		python_heap_word(heap, heap->runtime_address + layout->stack.runtime_interpreters);

	for (u32 i = 0; state && i < MAX_INTERPRETERS; i++) {
		for (u64 offset = 0; offset < SEARCHED_BYTES; offset += sizeof(u64))
			if (is_permanent_generation(heap, state + offset) &&
			    has_mortal_object(heap, state + offset))
				return true;
		state = python_heap_word(heap, state + layout->stack.interpreter_next);
	}
	return false;
}
