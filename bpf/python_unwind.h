/* Reads the calling thread's Python frames. It also compiles as host code, for tests. */
#pragma once

#include "bpf/loop.h"
#include "bpf/machine.h"
#include "bpf/python_read.h"

#define MAX_PYTHON_THREADS 8192
/* Entry frames and trampolines take a step each without being recorded. */
#define MAX_PYTHON_STEPS (3 * MAX_PYTHON_FRAMES + 2)
/* From 3.14, the low bits of a frame's references are flags. */
#define PYTHON_REFERENCE_TAGS 3ULL

/* The loops only read this struct. All that they change is in the thread's cache or in `out`. */
struct python_walk {
	struct python_reader reader;
	struct python_stack *out;
	__u64 thread_pointer;
};

static inline bool python_is_own_thread(const struct python_walk *walk, __u64 pthread)
{
	return walk->thread_pointer - pthread <= PTHREAD_DISTANCE_BYTES;
}

#ifdef __bpf__
#define PYTHON_OUTLINE static __noinline
#else
#define PYTHON_OUTLINE static inline
#endif

LOOP_LIMIT(frame_turns, MAX_PYTHON_STEPS);
LOOP_LIMIT(thread_turns, MAX_PYTHON_THREADS);

/* Returns the innermost frame of the thread state in the `piece` buffer, or zero. */
PYTHON_INLINE __u64 python_top_frame(const struct python_reader *reader)
{
	const struct python_layout *layout = &reader->process->layout;
	__u64 frame = python_field(reader, layout->thread_frame);

	if (frame && (layout->minor == 11 || layout->minor == 12))
		return python_read_word(reader, frame + layout->cframe_frame);
	return frame;
}

PYTHON_INLINE __s32 python_position_bytes(const struct python_layout *layout, __u64 position,
					  __u64 code)
{
	if (layout->minor >= 11)
		return (__s32)(position - code - layout->code_bytecode);
	return (__s32)(layout->minor == 10 ? position * 2 : position);
}

/*
 * Corrects the position of a frame that runs a copy of the bytecode. Its code object must be in
 * `piece`.
 */
PYTHON_INLINE void python_place_in_copy(const struct python_reader *reader,
					struct python_frame *frame)
{
	struct python_thread_cache *cache = reader->cache;
	__u64 copies = python_field(reader, reader->process->layout.code_copies);

	frame->position_bytes +=
		(__s32)(frame->code_address + reader->process->layout.code_bytecode -
			python_read_word(reader,
					 copies + PYTHON_COPIES_ITEMS + 8 * cache->copy_index));
}

/* From 3.13, calling a class pushes a frame of CPython's own, which tracebacks leave out. */
PYTHON_INLINE bool python_code_is_trampoline(const struct python_reader *reader)
{
	const struct python_layout *layout = &reader->process->layout;

	return layout->minor >= 13 && !(__u32)python_field(reader, layout->code_version) &&
	       python_field(reader, layout->code_name) == python_field(reader, layout->code_file);
}

/* Records the frame at the cursor. The cursor ends as zero only if the whole chain was read. */
PYTHON_INLINE bool python_frame_step(const struct python_walk *walk)
{
	const struct python_reader *reader = &walk->reader;
	const struct python_layout *layout = &reader->process->layout;
	struct python_thread_cache *cache = reader->cache;
	struct python_stack *out = walk->out;

	if (!cache->cursor ||
	    !python_read_piece(reader, cache->cursor, reader->process->frame_bytes))
		return false;
	__u64 previous = python_field(reader, layout->frame_previous);
	__u64 code = python_field(reader, layout->frame_code) & ~PYTHON_REFERENCE_TAGS;
	__u64 position = python_field(reader, layout->frame_position);
	__u8 entry = layout->minor >= 11 ? (__u8)python_field(reader, layout->frame_entry) : 1;
	__u64 depth = out->depth;

	if (layout->minor >= 12 && entry >= PYTHON_OWNER_ENTRY) {
		if (depth && !out->frames[(depth - 1) % MAX_PYTHON_FRAMES].entry) {
			out->frames[(depth - 1) % MAX_PYTHON_FRAMES].entry = cache->cursor;
			out->hash = python_mix(out->hash, 1);
		}
		cache->cursor = previous;
		return true;
	}
	if (depth >= MAX_PYTHON_FRAMES)
		return false;
	struct python_frame *frame = &out->frames[depth];

	frame->code_address = code;
	frame->entry = layout->minor < 12 && entry;
	frame->position_bytes = python_position_bytes(layout, position, code);
	cache->copy_index =
		layout->code_copies ? (__u32)python_field(reader, layout->frame_copy_index) : 0;
	frame->code_identity = python_read_code(reader, code);
	if (!frame->code_identity)
		return false;
	if (cache->copy_index)
		python_place_in_copy(reader, frame);
	cache->cursor = previous;
	if (python_code_is_trampoline(reader))
		return true;
	out->hash = python_mix(python_mix(out->hash, frame->code_address + frame->entry),
			       (__u64)frame->code_identity << 32 | (__u32)frame->position_bytes);
	out->depth++;
	return true;
}

static long python_frame_turn(TURN_PARAMETERS, void *walk)
{
	return !python_frame_step(walk);
}

/* Fills `out` from the thread state in `piece`. Returns whether that state has any frame. */
PYTHON_OUTLINE bool python_follow(struct python_walk *walk)
{
	struct python_thread_cache *cache = walk->reader.cache;

	cache->cursor = python_top_frame(&walk->reader);
	cache->file_address = cache->file_hash = 0;
	walk->out->hash = 0;
	if (cache->cursor)
		run_loop(frame_turns, MAX_PYTHON_STEPS, python_frame_turn, walk);
	walk->out->truncated = cache->cursor != 0;
	return walk->out->depth != 0;
}

/* Looks at the thread state at the cursor, or moves on to the next interpreter. */
PYTHON_INLINE bool python_search_step(const struct python_walk *walk)
{
	const struct python_reader *reader = &walk->reader;
	const struct python_layout *layout = &reader->process->layout;
	struct python_thread_cache *cache = reader->cache;
	__u64 state = cache->cursor;

	if (!state) {
		__u64 next = python_read_word(reader,
					      cache->cursor_interpreter + layout->interpreter_next);

		if (!next)
			return false;
		cache->cursor_interpreter = next;
		cache->cursor = python_read_word(reader, next + layout->interpreter_threads);
		cache->unsettled = true; /* `searched_epoch` covers one interpreter only */
		return true;
	}
	if (!python_read_piece(reader, state, reader->process->thread_bytes) ||
	    python_field(reader, layout->thread_interpreter) != cache->cursor_interpreter) {
		cache->unsettled = true;
		return false;
	}
	__u64 pthread = python_field(reader, layout->thread_pthread);

	/*
	 * A thread's state is created by its parent, and until 3.11 it has the parent's id at
	 * first.
	 */
	if (!pthread || (layout->thread_gilstate_count &&
			 !(__u32)python_field(reader, layout->thread_gilstate_count)))
		cache->unsettled = true;
	cache->cursor = python_field(reader, layout->thread_next);
	if (!cache->cursor)
		cache->main_state = state; /* the lists run from the newest to the oldest */
	if (!python_is_own_thread(walk, pthread))
		return true;
	cache->thread_state = state;
	cache->interpreter = cache->cursor_interpreter;
	cache->found_running = python_top_frame(reader) != 0;
	return !cache->found_running;
}

static long python_search_turn(TURN_PARAMETERS, void *walk)
{
	return !python_search_step(walk);
}

/*
 * Looks for a state of this thread that has frames. A new state goes at the head of its list with a
 * new serial number, so three reads are enough to tell that a failed search need not be repeated.
 */
PYTHON_OUTLINE bool python_search(struct python_walk *walk)
{
	const struct python_reader *reader = &walk->reader;
	const struct python_layout *layout = &reader->process->layout;
	struct python_thread_cache *cache = reader->cache;

	cache->cursor_interpreter = python_read_word(reader, reader->process->runtime_address +
								     layout->runtime_interpreters);
	if (!cache->cursor_interpreter)
		return false;
	__u64 head =
		python_read_word(reader, cache->cursor_interpreter + layout->interpreter_threads);
	__u64 serial = head ? python_read_word(reader, head + layout->thread_serial) : 0;
	__u64 epoch = python_mix(python_mix(cache->cursor_interpreter, head), serial);

	if (epoch == cache->searched_epoch)
		return false;
	cache->cursor = head;
	cache->thread_state = 0;
	cache->found_running = cache->unsettled = false;
	run_loop(thread_turns, MAX_PYTHON_THREADS, python_search_turn, walk);
	cache->searched_epoch = cache->found_running || cache->unsettled ? 0 : epoch;
	return cache->found_running;
}

/* Reads the cached thread state into `piece`, and returns whether it is still this thread's. */
PYTHON_INLINE bool python_read_own_state(const struct python_walk *walk)
{
	const struct python_reader *reader = &walk->reader;
	const struct python_layout *layout = &reader->process->layout;
	const struct python_thread_cache *cache = reader->cache;

	return cache->thread_state &&
	       python_read_piece(reader, cache->thread_state, reader->process->thread_bytes) &&
	       python_is_own_thread(walk, python_field(reader, layout->thread_pthread)) &&
	       python_field(reader, layout->thread_interpreter) == cache->interpreter;
}

PYTHON_INLINE __u64 python_gil_holder(const struct python_reader *reader)
{
	const struct python_layout *layout = &reader->process->layout;
	__u64 gil = reader->process->runtime_address + layout->runtime_gil;

	if (layout->minor >= 12)
		gil = python_read_word(reader,
				       reader->cache->cursor_interpreter + layout->interpreter_gil);
	return gil ? python_read_word(reader, gil + layout->gil_holder) : 0;
}

/*
 * Unwinds another thread's state. That thread may be running or gone, so a frame counts only if it
 * points to a valid code object.
 */
PYTHON_INLINE bool python_borrow(struct python_walk *walk, __u64 state)
{
	return state &&
	       python_read_piece(&walk->reader, state, walk->reader.process->thread_bytes) &&
	       python_follow(walk);
}

/* The first bytes of the names of PyTorch's functions that wait for a backward pass. */
#define PYTHON_NAME_ENGINE 0x5f656e69676e655fULL   /* _engine_run_backward */
#define PYTHON_NAME_BACKWARD 0x647261776b636162ULL /* backward, before 2.3 */
#define PYTHON_NAME_GRAD 0x0064617267ULL           /* grad, likewise; with its terminator */
#define PYTHON_NAME_GRAD_MASK 0xffffffffffULL

PYTHON_INLINE bool python_waits_for_backward(const struct python_reader *reader, __u64 state)
{
	const struct python_layout *layout = &reader->process->layout;

	if (!state || !python_read_piece(reader, state, reader->process->thread_bytes))
		return false;
	__u64 code = python_read_word(reader, python_top_frame(reader) + layout->frame_code) &
		     ~PYTHON_REFERENCE_TAGS;
	__u64 name = python_read_word(reader, python_read_word(reader, code + layout->code_name) +
						      layout->ascii_text);

	return name == PYTHON_NAME_ENGINE || name == PYTHON_NAME_BACKWARD ||
	       (name & PYTHON_NAME_GRAD_MASK) == PYTHON_NAME_GRAD;
}

/*
 * Looks for the thread state that waits for a backward pass: first the one that was found last
 * time, and then each of the interpreter's.
 */
static long python_backward_turn(TURN_PARAMETERS, void *context)
{
	const struct python_reader *reader = &((const struct python_walk *)context)->reader;
	const struct python_layout *layout = &reader->process->layout;
	struct python_thread_cache *cache = reader->cache;

	if (python_waits_for_backward(reader, cache->backward_state))
		return 1;
	cache->backward_state = python_read_word(
		reader, TURN ? cache->backward_state + layout->thread_next
			     : cache->cursor_interpreter + layout->interpreter_threads);
	return !cache->backward_state;
}

/*
 * Chooses another thread's frames for a thread that has no Python frames. An autograd thread works
 * for the thread that called backward(), which sleeps meanwhile, so the most recently active thread
 * would be the wrong choice for it.
 */
PYTHON_INLINE bool python_borrow_likeliest(struct python_walk *walk, __u64 last_active)
{
	struct python_thread_cache *cache = walk->reader.cache;

	if (cache->runs_backward) {
		run_loop(thread_turns, MAX_PYTHON_THREADS, python_backward_turn, walk);
		return python_borrow(walk, cache->backward_state);
	}
	return python_borrow(walk, last_active) ||
	       python_borrow(walk, python_gil_holder(&walk->reader)) ||
	       python_borrow(walk, cache->main_state);
}

PYTHON_INLINE void python_walk_run(struct python_walk *walk, __u64 *last_active)
{
	struct python_thread_cache *cache = walk->reader.cache;
	struct python_stack *out = walk->out;

	out->depth = 0;
	out->hash = 0;
	out->truncated = out->inferred = false;
	if (!walk->reader.process->runtime_address)
		return;
	/* A search that finds a running thread state leaves it in `piece`. */
	if ((python_read_own_state(walk) && python_follow(walk)) ||
	    (python_search(walk) && python_follow(walk))) {
		if (*last_active != cache->thread_state)
			*last_active = cache->thread_state;
	} else if (cache->cursor_interpreter && python_borrow_likeliest(walk, *last_active)) {
		out->inferred = true;
	} else {
		out->truncated = false;
		return;
	}
	out->hash = python_mix(out->hash, out->truncated | out->inferred << 1);
}

/*
 * Fills `out`, and returns its depth. `thread_pointer` is the thread's pthread_self().
 * `last_active` is shared by the threads of a process. It holds the last thread state that had
 * frames of its own, which are used for a thread that has none.
 */
#ifdef __bpf__

GLOBAL_FUNCTION int python_unwind(const struct python_process *process,
				  struct python_thread_cache *cache, __u64 thread_pointer,
				  __u64 *last_active, struct python_stack *out)
{
	if (!process || !cache || !last_active || !out)
		return 0;
	struct python_walk walk = {{process, cache}, out, thread_pointer};

	python_walk_run(&walk, last_active);
	return out->depth;
}

#else

static inline int python_unwind(const struct remote *remote, const struct python_process *process,
				struct python_thread_cache *cache, __u64 thread_pointer,
				__u64 *last_active, struct python_stack *out)
{
	struct python_walk walk = {{process, cache, remote}, out, thread_pointer};

	python_walk_run(&walk, last_active);
	return out->depth;
}

#endif
