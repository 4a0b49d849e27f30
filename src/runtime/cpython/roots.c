/* Walks CPython's lists of interpreters, threads and frames, always with uncached reads. */
#include "runtime/cpython/roots.h"

#define MAX_INTERPRETERS 64
#define MAX_THREADS 4096
#define MAX_FRAMES 2048
#define MAX_CHAIN_READS 24
#define MAX_READS (256 << 10)
#define MAX_NAME_CHARACTERS 512
#define MAX_PATH_CHARACTERS 4096
#define MAX_LINE_TABLE_BYTES (4 * MIB)

struct root_walk {
	const struct python_heap *heap;
	u32 read_count;
};

static u64 fresh_word(struct root_walk *walk, u64 address)
{
	u64 word;

	return walk->read_count++ < MAX_READS &&
			       remote_read(&walk->heap->direct, address, &word, sizeof(word))
		       ? word
		       : 0;
}

static GArray *list_interpreters(struct root_walk *walk)
{
	const struct python_layout *layout = &walk->heap->layout->stack;
	u64 at = fresh_word(walk, walk->heap->runtime_address + layout->runtime_interpreters);
	GArray *all = array_new(u64);

	for (; at && all->len < MAX_INTERPRETERS;
	     at = fresh_word(walk, at + layout->interpreter_next))
		g_array_append_val(all, at);
	return all;
}

GArray *python_module_tables(const struct python_heap *heap)
{
	struct root_walk walk = {heap, 0};
	GArray *all = list_interpreters(&walk);

	array_for_each(u64, each, all)
		*each = fresh_word(&walk, *each + heap->layout->interpreter_modules);
	return all;
}

u32 python_module_count(struct python_heap *heap)
{
	g_autoptr(GArray) tables = python_module_tables(heap);
	struct python_object table;
	u32 count = 0;

	array_for_each(const u64, address, tables)
		if (python_heap_object_of(heap, *address, OBJECT_DICT, &table))
			count += (u32)CLAMP(python_length(heap, &table), 0, UINT16_MAX);
	return count;
}

/* Returns the outermost frame, or 0. */
static u64 add_chain(struct root_walk *walk, u64 thread, GArray *out)
{
	const struct python_layout *layout = &walk->heap->layout->stack;
	u64 frames[MAX_FRAMES], frame = fresh_word(walk, thread + layout->thread_frame);
	u64 pthread = fresh_word(walk, thread + layout->thread_pthread);
	u32 count = 0;

	if (frame && (layout->minor == 11 || layout->minor == 12))
		frame = fresh_word(walk, frame + layout->cframe_frame);
	for (; frame && count < MAX_FRAMES;
	     frame = fresh_word(walk, frame + layout->frame_previous))
		if (layout->minor < 12 ||
		    (u8)fresh_word(walk, frame + layout->frame_entry) < PYTHON_OWNER_ENTRY)
			frames[count++] = frame;
	u64 outermost = count ? frames[count - 1] : 0;

	while (count--) {
		struct python_root_frame root = {frames[count], pthread, count};

		g_array_append_val(out, root);
	}
	return outermost;
}

/*
 * If a frame returns while we read the chain, we follow a stale pointer and miss the outer frames,
 * which hold the most memory. Such a read ends at a different frame each time, so repeat until
 * `reads` consecutive reads end at the same frame.
 */
static void add_chains(struct root_walk *walk, u64 thread, u32 reads, GArray *out)
{
	u64 last = 0;

	for (u32 attempt = 0, alike = 0; alike < reads && attempt < MAX_CHAIN_READS; attempt++) {
		u64 outermost = add_chain(walk, thread, out);

		alike = outermost == last ? alike + 1 : 1;
		last = outermost;
	}
}

GArray *python_thread_states(const struct python_heap *heap)
{
	const struct python_layout *layout = &heap->layout->stack;
	struct root_walk walk = {heap, 0};
	g_autoptr(GArray) interpreters = list_interpreters(&walk);
	GArray *threads = array_new(u64);

	array_for_each(const u64, interpreter, interpreters) {
		u64 thread = fresh_word(&walk, *interpreter + layout->interpreter_threads);

		for (u32 i = 0; thread && i < MAX_THREADS; i++) {
			g_array_append_val(threads, thread);
			thread = fresh_word(&walk, thread + layout->thread_next);
		}
	}
	return threads;
}

GArray *python_root_frames(const struct python_heap *heap, u32 reads)
{
	struct root_walk walk = {heap, 0};
	g_autoptr(GArray) threads = python_thread_states(heap);
	GArray *frames = array_new(struct python_root_frame);

	array_for_each(const u64, thread, threads)
		add_chains(&walk, *thread, reads, frames);
	return frames;
}

/* In a free-threaded build, a thread may run its own copy of the bytecode. */
static u64 bytecode_of(const struct python_heap *heap, u64 frame, u64 code)
{
	const struct python_layout *layout = &heap->layout->stack;
	u32 copy =
		layout->code_copies ? python_heap_word(heap, frame + layout->frame_copy_index) : 0;

	if (!copy)
		return code + layout->code_bytecode;
	return python_heap_word(heap, python_heap_word(heap, code + layout->code_copies) +
					      PYTHON_COPIES_ITEMS + copy * 8ULL);
}

static s32 position_bytes_of(const struct python_heap *heap, u64 frame, u64 code)
{
	const struct python_layout *layout = &heap->layout->stack;
	u64 word = python_heap_word(heap, frame + layout->frame_position);

	if (layout->minor >= 11)
		return (s32)(word - bytecode_of(heap, frame, code));
	return (s32)(layout->minor == 10 ? word * 2 : word);
}

bool python_frame_place(struct python_heap *heap, u64 frame, struct python_place *out)
{
	const struct python_layout *layout = &heap->layout->stack;
	u64 code = python_frame_code(heap, frame);

	*out = (struct python_place){0};
	if (!code)
		return false;
	g_autoptr(GBytes) lines = cpython_read_bytes(
		heap->layout, &heap->memory, python_heap_word(heap, code + layout->code_lines),
		MAX_LINE_TABLE_BYTES);

	out->function = cpython_read_string(heap->layout, &heap->memory,
					    python_heap_word(heap, code + layout->code_name),
					    MAX_NAME_CHARACTERS);
	out->file = cpython_read_string(heap->layout, &heap->memory,
					python_heap_word(heap, code + layout->code_file),
					MAX_PATH_CHARACTERS);
	if (lines)
		out->line =
			cpython_line_at(layout->minor, lines,
					(s32)python_heap_word(heap, code + layout->code_first_line),
					position_bytes_of(heap, frame, code));
	if (!out->function || !out->file)
		python_place_clear(out);
	return out->function;
}

void python_place_clear(struct python_place *place)
{
	g_clear_pointer(&place->function, g_free);
	g_clear_pointer(&place->file, g_free);
}
