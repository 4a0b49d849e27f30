/* Names an address by DWARF if the binary has it, and by its symbol tables if not. */
#include "symbol/native.h"

#include "base/log.h"
#include "binary/catch_clauses.h"
#include "symbol/debug_file.h"
#include "symbol/demangle.h"
#include "symbol/dwarf_lines.h"
#include "symbol/function_index.h"
#include "symbol/source.h"

struct native_symbols {
	struct catalog *catalog;
	struct elf_file *elf;
	struct root *root;
	char *path, *module;
	bool is_interpreter;
	bool may_have_source;
	bool has_warned;

	/* Loaded at the first lookup, and kept until native_symbols_trim(). */
	struct debug_file *debug;
	struct dwarf_lines *lines;
	struct function_index *all_functions;
	struct function_index *exports; /* loaded only when `all_functions` has no match */
	bool is_conda_package;
};

struct native_symbols *native_symbols_open(struct catalog *catalog, struct elf_file *elf,
					   const char *path, struct root *root, bool is_interpreter)
{
	struct native_symbols *symbols = g_new(struct native_symbols, 1);

	*symbols = (struct native_symbols){
		.catalog = catalog,
		.elf = elf,
		.root = root_ref(root),
		.path = g_strdup(path),
		.module = g_path_get_basename(path),
		.is_interpreter = is_interpreter,
		.may_have_source =
			!is_interpreter && source_origin_of_native(path, NULL) == ORIGIN_USER,
	};
	return symbols;
}

bool native_symbols_may_have_source(const struct native_symbols *symbols)
{
	return symbols->may_have_source;
}

void native_symbols_trim(struct native_symbols *symbols)
{
	g_clear_pointer(&symbols->exports, function_index_close);
	g_clear_pointer(&symbols->all_functions, function_index_close);
	g_clear_pointer(&symbols->lines, dwarf_lines_close);
	g_clear_pointer(&symbols->debug, debug_file_close);
}

void native_symbols_close(struct native_symbols *symbols)
{
	if (!symbols)
		return;
	native_symbols_trim(symbols);
	root_unref(symbols->root);
	g_free(symbols->path);
	g_free(symbols->module);
	g_free(symbols);
}

/* A conda environment may have any path and any name, so look for its conda-meta folder. */
static bool is_in_conda_environment(const struct native_symbols *symbols)
{
	g_autofree char *folder = g_path_get_dirname(symbols->path);
	g_autofree char *marker = g_build_filename(folder, "../conda-meta/history", NULL);
	auto_fd int fd = root_open_file(symbols->root, marker, UINT64_MAX, false);

	return fd >= 0;
}

static struct function_index *index_full_table(struct elf_file *elf)
{
	struct elf_symbol_table table;

	return elf && elf_symbols_full(elf, &table) ? function_index_open(elf, &table) : NULL;
}

static void load(struct native_symbols *symbols)
{
	bool is_too_large;

	symbols->debug = debug_file_open(symbols->elf, symbols->path, symbols->root);
	symbols->all_functions = index_full_table(debug_file_separate(symbols->debug))
					 ?: index_full_table(symbols->elf);
	symbols->is_conda_package = is_in_conda_environment(symbols);
	/*
	 * Skip the interpreter's DWARF: reports hide its frames, and its line table alone takes 70
	 * MiB in libdw.
	 */
	if (symbols->is_interpreter && !log_is_verbose())
		return;

	Dwarf *dwarf = debug_file_load(symbols->debug, &is_too_large);

	if (dwarf)
		symbols->lines = dwarf_lines_open(dwarf);
	if (is_too_large && !symbols->has_warned) {
		symbols->has_warned = true;
		log_warning("%s has too much debug information to load, so its frames have no "
			    "line numbers; build it with -g1 to get them",
			    symbols->path);
	}
}

static char *find_symbol(struct native_symbols *symbols, u64 address, bool *is_reserved)
{
	struct elf_symbol_table table;
	char *name = NULL;

	if (symbols->all_functions)
		name = function_index_find(symbols->all_functions, address, is_reserved);
	if (name)
		return name;
	if (!symbols->exports && elf_symbols_dynamic(symbols->elf, &table))
		symbols->exports = function_index_open(symbols->elf, &table);
	return symbols->exports ? function_index_find(symbols->exports, address, is_reserved)
				: NULL;
}

/*
 * Whether code without a source file belongs to the language runtime. Parts of the runtime are
 * linked into every program, and all of it into a static one.
 */
static bool is_linked_in_runtime(const struct native_symbols *symbols, const char *symbol,
				 bool is_reserved)
{
	if (source_is_runtime_symbol(symbol))
		return true;
	return elf_file_is_static(symbols->elf) && (is_reserved || symbols->lines) &&
	       g_strcmp0(symbol, "main") != 0;
}

static enum frame_origin origin_of(const struct native_symbols *symbols, const char *file,
				   bool is_runtime)
{
	if (symbols->is_interpreter)
		return ORIGIN_INTERPRETER;
	if (is_runtime)
		return ORIGIN_RUNTIME;

	enum frame_origin origin = source_origin_of_native(symbols->path, file);

	return origin == ORIGIN_USER && symbols->is_conda_package ? ORIGIN_LIBRARY : origin;
}

/*
 * Fills `places` with the inlined calls at `address`, and returns their count, at least 1. The
 * last, outermost function is named from the symbol table, which has its public alias.
 */
static u32 find_places(struct native_symbols *symbols, u64 address, struct code_place *places,
		       bool *is_runtime)
{
	bool is_reserved = false;

	if (!symbols->debug)
		load(symbols);

	u32 count = symbols->lines
			    ? dwarf_lines_find(symbols->lines, address, places, MAX_INLINE_DEPTH)
			    : 0;
	struct code_place *outermost = &places[count ? count - 1 : 0];
	g_autofree char *symbol = find_symbol(symbols, address, &is_reserved);

	if (symbol) {
		g_free(outermost->function);
		outermost->function = demangle(symbol);
	}
	*is_runtime = !outermost->file && is_linked_in_runtime(symbols, symbol, is_reserved);
	return MAX(count, 1);
}

u32 native_symbols_resolve(struct native_symbols *symbols, u64 file_offset, struct root *reader,
			   const struct frame *frames[MAX_INLINE_DEPTH])
{
	struct code_place places[MAX_INLINE_DEPTH] = {0};
	bool is_runtime = false;
	u32 count = 1;
	u64 address;

	if (symbols->elf && elf_file_offset_to_address(symbols->elf, file_offset, &address))
		count = find_places(symbols, address, places, &is_runtime);
	for (u32 i = 0; i < count; i++) {
		g_autofree char *function = places[i].function, *file = places[i].file;
		g_autofree char *source = NULL;
		struct frame draft = {
			.kind = FRAME_NATIVE,
			.origin = origin_of(symbols, file, is_runtime),
			.function = function,
			.module = symbols->module,
			.file = file,
			.line = file ? places[i].line : 0,
			.inlined = i + 1 < count,
		};

		if (!draft.line)
			draft.offset = file_offset;
		else if (draft.origin == ORIGIN_USER)
			draft.source = source = source_read_line(reader, file, draft.line);
		frames[i] = catalog_frame(symbols->catalog, &draft);
	}
	return count;
}

const char *native_symbols_caught_types(struct native_symbols *symbols, u64 file_offset)
{
	g_autofree char *types = NULL;
	u64 address;

	if (symbols->elf && elf_file_offset_to_address(symbols->elf, file_offset, &address))
		types = catch_clauses_at(symbols->elf, address);
	return catalog_string(symbols->catalog, types ?: "");
}
