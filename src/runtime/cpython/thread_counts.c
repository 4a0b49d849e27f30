/* Sums the threads' tables of reference counts, which are indexed by an id that each object has. */
#include "runtime/cpython/thread_counts.h"

#include "runtime/cpython/roots.h"

#define MAX_IDS (1 << 20)
#define MAX_WORDS_READ (32 << 20)

/* Returns how many words it read. Parts of a table that were never written are not resident. */
static u64 add_table(const struct python_heap *heap, u64 thread, GArray *sums)
{
	u64 field = thread + heap->layout->thread_bytes + heap->layout->thread_counts;
	u64 table = python_heap_word(heap, field), count = python_heap_word(heap, field + 8);
	u64 words[SMALL_PAGE_BYTES / 8];

	if (count > MAX_IDS || table % 8)
		return 0;
	g_array_set_size(sums, MAX(sums->len, count));
	for (u64 first = 0, length; first < count; first += length) {
		u64 at = table + first * 8;

		length = MIN(count - first, (SMALL_PAGE_BYTES - at % SMALL_PAGE_BYTES) / 8);
		if (remote_read(&heap->memory, at, words, length * 8))
			for (u64 i = 0; i < length; i++)
				g_array_index(sums, u32, first + i) += words[i];
	}
	return count;
}

/* Each interpreter has ids of its own, so with several of them the result is empty. */
static GArray *sum_tables(const struct python_heap *heap)
{
	g_autoptr(GArray) interpreters = python_module_tables(heap);
	g_autoptr(GArray) threads = python_thread_states(heap);
	GArray *sums = g_array_new(FALSE, TRUE, sizeof(u32));
	u64 word_count = 0;

	array_for_each(const u64, thread, threads)
		if (interpreters->len == 1 && word_count < MAX_WORDS_READ)
			word_count += add_table(heap, *thread, sums);
	return sums;
}

/* Returns 0 for an object that has no id. */
static u64 id_of(const struct python_heap *heap, const struct python_object *object)
{
	u64 address = object->address;

	if (object->type->kind == OBJECT_DICT)
		return python_heap_field(heap, address, CPYTHON_DICT_TAG) >> CPYTHON_DICT_ID_SHIFT;
	if (object->type->kind == OBJECT_TYPE &&
	    python_heap_field(heap, address, CPYTHON_TYPE_FLAGS) & CPYTHON_FLAG_HEAP_TYPE)
		return python_heap_word(heap, address + heap->layout->type_id);
	return g_str_equal(object->type->name, "code")
		       ? python_heap_word(heap, address + heap->layout->code_id)
		       : 0;
}

u32 python_add_thread_counts(struct python_heap *heap, const struct python_object *object)
{
	u64 id = id_of(heap, object), words[CPYTHON_MAX_START_WORDS];

	if (!id || !remote_read(&heap->memory, object->address, words, sizeof(words)))
		return object->header_references;
	if (!heap->thread_counts)
		heap->thread_counts = sum_tables(heap);
	return cpython_split_references(words,
					id <= heap->thread_counts->len
						? g_array_index(heap->thread_counts, s32, id - 1)
						: 0)
		       ?: object->header_references;
}
