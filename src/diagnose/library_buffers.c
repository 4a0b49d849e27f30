/* The table of libraries' buffers that fill up and then stop growing. */
#include "diagnose/library_buffers.h"

static const struct library_buffer buffers[] = {
	{.marks = {"iterator_get_next", "tensorflow::data::"},
	 .evidence = "It is allocated and kept inside a tf.data pipeline, whose shuffle, prefetch "
		     "and cache buffers fill up to a size that cannot be read from outside.",
	 .advice = "Check that each buffer_size times the size of an element fits, and the whole "
		   "data set if you call cache(). Growth beyond that is a leak."},
	{.holder_pattern = "*.kv_cache_manager*",
	 .evidence = "It is the index of vLLM's prefix cache, which has at most one entry for each "
		     "block of the KV cache.",
	 .advice = "It should stop once the server has seen as many new tokens as its KV cache "
		   "holds, which vLLM logs as it starts. Growth beyond that is a leak."},
};

const struct library_buffer *library_buffer_in(const struct stack *stack)
{
	for (size_t i = 0; i < G_N_ELEMENTS(buffers); i++)
		if (stack_has_mark(stack, buffers[i].marks))
			return &buffers[i];
	return NULL;
}

/*
 * A stack counts only once a census has shown that no Python code keeps the memory. A variable that
 * gains no items only leads to the library's native structures.
 */
const struct library_buffer *library_buffer_of(const struct cause *cause)
{
	const struct holder *holder = cause->holder;

	if (!holder)
		return cause->why == CAUSE_NATIVE_OWNER ? library_buffer_in(cause->stack) : NULL;
	if (cause->why != CAUSE_CONTAINER)
		return NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(buffers); i++)
		if (buffers[i].holder_pattern &&
		    g_pattern_match_simple(buffers[i].holder_pattern, holder->name))
			return &buffers[i];
	return holder->gained_items <= 0 ? library_buffer_in(cause->stack) : NULL;
}
