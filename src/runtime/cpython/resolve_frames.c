/* Resolves captured Python frames to functions, files and lines by reading their code objects. */
#include "runtime/cpython/resolve_frames.h"

#include "base/hash_table.h"
#include "bpf/python_read.h"
#include "runtime/cpython/notebook_cells.h"
#include "symbol/source.h"
#include "target/memory_read_cache.h"

#define MAX_NAME_CHARACTERS 512
#define MAX_PATH_CHARACTERS 4096
#define MAX_LINE_TABLE_BYTES (4 * MIB)
/* The caches are emptied when they exceed this size. */
#define MAX_CACHE_BYTES (8 * MIB)
#define CELL_CACHE_BYTES MIB

/* A copy of a code object's data, so that its other lines can be resolved after it is freed. */
struct code_object {
	u64 key;
	const char *function, *file;
	GBytes *lines;   /* the line number table; or NULL */
	char *cell_text; /* the source of its notebook cell; or NULL */
	s32 first_line;
};

struct code_position {
	u64 key;
	const struct frame *frame;
};

struct python_symbols {
	struct catalog *catalog;
	const struct cpython *python;
	struct python_process process;
	struct remote remote;
	struct root *root;
	const struct own_code *own;
	struct table codes, places;
	size_t cached_bytes;
};

struct python_symbols *python_symbols_open(struct catalog *catalog, const struct cpython *python,
					   u64 bias, struct remote remote, struct root *root)
{
	struct python_symbols *symbols = g_new(struct python_symbols, 1);

	*symbols = (struct python_symbols){
		.catalog = catalog,
		.python = python,
		.remote = remote,
		.root = root ? root_ref(root) : NULL,
		.codes = TABLE_OF(struct code_object),
		.places = TABLE_OF(struct code_position),
	};
	cpython_describe(python, bias, &symbols->process);
	return symbols;
}

static void clear_caches(struct python_symbols *symbols)
{
	table_for_each(struct code_object, code, &symbols->codes) {
		g_bytes_unref(code->lines);
		g_free(code->cell_text);
	}
	table_clear(&symbols->codes);
	table_clear(&symbols->places);
	symbols->cached_bytes = 0;
}

void python_symbols_close(struct python_symbols *symbols)
{
	if (!symbols)
		return;
	clear_caches(symbols);
	if (symbols->root)
		root_unref(symbols->root);
	g_free(symbols);
}

void python_symbols_set_root(struct python_symbols *symbols, struct root *root)
{
	root_unref(symbols->root);
	symbols->root = root_ref(root);
	table_clear(&symbols->places);
}

void python_symbols_set_own(struct python_symbols *symbols, const struct own_code *own)
{
	symbols->own = own;
}

static bool is_same_code(const struct cpython_layout *layout, const struct python_reader *reader,
			 const struct python_frame *frame)
{
	*reader->cache = (struct python_thread_cache){0};
	return python_read_code(reader, frame->code_address) == frame->code_identity &&
	       frame->code_identity &&
	       cpython_references(layout, (const u64 *)reader->cache->piece);
}

/*
 * A code object keeps its strings alive, so they are valid if the object is the same before and
 * after they are read.
 */
static bool read_code(struct python_symbols *symbols, const struct python_frame *frame,
		      struct code_object *out)
{
	const struct cpython_layout *layout = &symbols->python->layout;
	const struct remote *from = &symbols->remote;
	struct python_thread_cache scratch;
	struct python_reader reader = {&symbols->process, &scratch, from};

	if (!is_same_code(layout, &reader, frame))
		return false;
	g_autofree char *function = cpython_read_string(
		layout, from, python_field(&reader, layout->stack.code_name), MAX_NAME_CHARACTERS);
	g_autofree char *file = cpython_read_string(
		layout, from, python_field(&reader, layout->stack.code_file), MAX_PATH_CHARACTERS);
	g_autoptr(GBytes) lines =
		cpython_read_bytes(layout, from, python_field(&reader, layout->stack.code_lines),
				   MAX_LINE_TABLE_BYTES);

	if (!function || !file || !is_same_code(layout, &reader, frame))
		return false;
	out->function = catalog_string(symbols->catalog, function);
	out->file = catalog_string(symbols->catalog, file);
	out->first_line = (s32)python_field(&reader, layout->stack.code_first_line);
	out->lines = g_steal_pointer(&lines);
	return true;
}

/* Code from a notebook has no source file, so read the number and the text of its cell. */
static void read_cell(struct python_symbols *symbols, struct code_object *code)
{
	struct page_cache *cache = page_cache_open(symbols->remote.pid, CELL_CACHE_BYTES);

	if (!cache)
		return;
	struct python_heap heap =
		python_heap_open(&symbols->python->layout, symbols->process.runtime_address,
				 page_cache_resident(cache), page_cache_direct(cache));
	g_autofree char *name = ipython_cell_name(&heap, code->file);

	code->cell_text = ipython_cell_text(&heap, code->file);
	code->file = name ? catalog_string(symbols->catalog, name) : code->file;
	symbols->cached_bytes += strlen(code->cell_text ?: "");
	python_heap_close(&heap);
	page_cache_close(cache);
}

static const struct code_object *find_code(struct python_symbols *symbols,
					   const struct python_frame *frame, u64 key)
{
	struct code_object fresh = {.key = key}, *code = table_find(&symbols->codes, key);

	if (code || !read_code(symbols, frame, &fresh))
		return code;
	if (ipython_is_cell(fresh.file))
		read_cell(symbols, &fresh);
	code = table_put(&symbols->codes, key, NULL);
	*code = fresh;
	symbols->cached_bytes +=
		4 * sizeof(*code) + (code->lines ? g_bytes_get_size(code->lines) : 0);
	return code;
}

static const struct frame *make_frame(struct python_symbols *symbols,
				      const struct code_object *code, s32 position_bytes,
				      bool inferred)
{
	g_autofree char *source = NULL;
	struct frame draft = {
		.kind = FRAME_PYTHON,
		.origin = own_code_origin(symbols->own, code->file),
		.function = code->function,
		.file = code->file,
		.inferred = inferred,
	};

	if (code->lines)
		draft.line = cpython_line_at(symbols->python->layout.stack.minor, code->lines,
					     code->first_line, position_bytes);
	if (code->cell_text && draft.line)
		draft.source = source = source_line_of(code->cell_text, draft.line);
	else if (draft.origin == ORIGIN_USER && draft.line && symbols->root)
		draft.source = source = source_read_line(symbols->root, code->file, draft.line);
	return catalog_frame(symbols->catalog, &draft);
}

const struct frame *python_symbols_resolve(struct python_symbols *symbols,
					   const struct python_frame *frame, bool inferred)
{
	u64 code_key = hash_mix(hash_mix(0, frame->code_address), frame->code_identity) | 1;
	u64 place_key = hash_mix(code_key, (u64)(u32)frame->position_bytes << 1 | inferred) | 1;
	struct code_position *place = table_find(&symbols->places, place_key);

	if (place)
		return place->frame;
	if (symbols->cached_bytes > MAX_CACHE_BYTES)
		clear_caches(symbols);
	const struct code_object *code = find_code(symbols, frame, code_key);

	if (!code)
		return catalog_frame(symbols->catalog, &(struct frame){.kind = FRAME_PYTHON,
								       .origin = ORIGIN_LIBRARY,
								       .inferred = inferred});
	place = table_put(&symbols->places, place_key, NULL);
	place->frame = make_frame(symbols, code, frame->position_bytes, inferred);
	symbols->cached_bytes += 2 * sizeof(*place);
	return place->frame;
}
