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

/* A stack counts only once a census has shown that no variable keeps the memory. */
const struct library_buffer *library_buffer_of(const struct cause *cause)
{
	for (const struct library_buffer *row = buffers; row < buffers + G_N_ELEMENTS(buffers);
	     row++)
		if (cause->holder ? row->holder_pattern && cause->why == CAUSE_CONTAINER &&
					    g_pattern_match_simple(row->holder_pattern,
								   cause->holder->name)
				  : cause->why == CAUSE_NATIVE_OWNER &&
					    stack_has_mark(cause->stack, row->marks))
			return row;
	return NULL;
}
