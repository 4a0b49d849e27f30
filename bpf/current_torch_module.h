/* Finds the PyTorch modules that the calling thread is running, by the `self` of their frames. */
#pragma once

#include "bpf/python_unwind.h"

/*
 * The first 16 bytes of "_wrapped_call_impl", through which PyTorch 2.1 and later call every
 * module.
 */
#define PYTHON_NAME_WRAPPED 0x646570706172775fULL
#define PYTHON_NAME_CALL_IMPL 0x6d695f6c6c61635fULL
/*
 * The outermost module is needed only to name the others and takes a longer walk, so only one
 * search in this many looks for it.
 */
#define OUTER_MODULE_PERIOD 16

static long python_module_turn(TURN_PARAMETERS, void *context)
{
	const struct python_reader *reader = context;
	const struct python_layout *layout = &reader->process->layout;
	struct python_thread_cache *cache = reader->cache;
	__u64 frame = cache->cursor;

	if (!frame || !python_read_piece(reader, frame, reader->process->frame_bytes))
		return 1;
	cache->cursor = python_field(reader, layout->frame_previous);
	__u64 code = python_field(reader, layout->frame_code) & ~PYTHON_REFERENCE_TAGS;
	__u64 name = python_read_word(reader, code + layout->code_name) + layout->ascii_text;

	if (python_read_word(reader, name) != PYTHON_NAME_WRAPPED ||
	    python_read_word(reader, name + 8) != PYTHON_NAME_CALL_IMPL)
		return 0;
	__u64 module =
		python_read_word(reader, frame + layout->frame_variables) & ~PYTHON_REFERENCE_TAGS;

	if (!cache->inner_module)
		cache->inner_module = module;
	if (cache->module_searches % OUTER_MODULE_PERIOD)
		return 1;
	cache->outer_module = module;
	return 0;
}

/*
 * Call it just after python_unwind(). It sets the cache's `inner_module` and `outer_module`, each
 * to 0 if it was not found.
 */
GLOBAL_FUNCTION int python_find_modules(const struct python_process *process,
					struct python_thread_cache *cache)
{
	if (!process || !cache)
		return 0;
	struct python_reader reader = {process, cache};

	cache->inner_module = cache->outer_module = 0;
	if (!cache->thread_state ||
	    !python_read_piece(&reader, cache->thread_state, process->thread_bytes))
		return 0;
	cache->cursor = python_top_frame(&reader);
	run_loop(frame_turns, MAX_PYTHON_STEPS, python_module_turn, &reader);
	if (cache->inner_module)
		cache->module_searches++;
	return 0;
}
