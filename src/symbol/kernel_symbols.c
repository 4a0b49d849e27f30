/* Reads the kernel's functions from /proc/kallsyms. */
#include "symbol/kernel_symbols.h"

#include <stdio.h>

#include "symbol/address_search.h"
#include "target/read_text_file.h"

/* How many innermost frames are searched for those of our BPF hook, or of the slab allocator. */
#define HOOK_DEPTH 6

struct kernel_symbol {
	u64 address;
	const char *name, *module;
};

struct kernel_symbols {
	struct catalog *catalog;
	GArray *functions; /* struct kernel_symbol, by address */
	GStringChunk *names;
	guint modules_hash;
};

static const char *const hook_marks[] = {"bpf_prog_", "bpf_trace_", "__traceiter_", NULL};
static const char *const allocator_marks[] = {
	"kmalloc",        "kvmalloc",    "krealloc", "kmem_cache_alloc", "alloc_pages",
	"alloc_frozen_p", "folio_alloc", "vmalloc",  "get_free_pages",   NULL};

/* Hashes the names and addresses in /proc/modules, but not the use counts, which change often. */
static guint hash_modules(void)
{
	g_autofree char *text = textfile_read("/proc/modules", NULL);
	g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", -1);
	guint hash = 0;

	for (char **line = lines; *line; line++) {
		hash += g_str_hash(strstr(*line, " 0x") ?: "");
		(*line)[strcspn(*line, " ")] = '\0';
		hash += g_str_hash(*line);
	}
	return hash;
}

/* A line is "ffffffffc0201000 t name", and in a module a tab and "[module]" follow. */
static void add_function(struct kernel_symbols *symbols, char *line)
{
	char *rest;
	const char *address = strtok_r(line, " ", &rest), *type = strtok_r(NULL, " ", &rest);
	const char *name = strtok_r(NULL, "\t\n", &rest), *module = strtok_r(NULL, "[]\n", &rest);

	/* Padding before a function, and arm64's marks of code and data, have symbols too. */
	if (!name || !strchr("tTwW", *type) || g_str_has_prefix(name, "__pfx_") || *name == '$')
		return;
	struct kernel_symbol function = {
		g_ascii_strtoull(address, NULL, 16), g_string_chunk_insert(symbols->names, name),
		g_string_chunk_insert_const(symbols->names, module ?: "kernel")};

	if (function.address)
		g_array_append_val(symbols->functions, function);
}

static void read_functions(struct kernel_symbols *symbols)
{
	FILE *file = fopen("/proc/kallsyms", "re");
	g_autofree char *line = NULL;
	size_t size = 0;

	symbols->modules_hash = hash_modules();
	g_array_set_size(symbols->functions, 0);
	g_string_chunk_clear(symbols->names);
	if (!file)
		return;
	while (getline(&line, &size, file) > 0)
		add_function(symbols, line);
	fclose(file);
	sorted_by_address(symbols->functions);
}

struct kernel_symbols *kernel_symbols_open(struct catalog *catalog)
{
	struct kernel_symbols *symbols = g_new(struct kernel_symbols, 1);

	*symbols = (struct kernel_symbols){catalog, array_new(struct kernel_symbol),
					   g_string_chunk_new(MIB), 0};
	read_functions(symbols);
	if (!symbols->functions->len)
		g_clear_pointer(&symbols, kernel_symbols_close);
	return symbols;
}

void kernel_symbols_close(struct kernel_symbols *symbols)
{
	if (!symbols)
		return;
	g_array_unref(symbols->functions);
	g_string_chunk_free(symbols->names);
	g_free(symbols);
}

void kernel_symbols_refresh(struct kernel_symbols *symbols)
{
	if (hash_modules() != symbols->modules_hash)
		read_functions(symbols);
}

static struct frame frame_at(const struct kernel_symbols *symbols, u64 return_address)
{
	const struct kernel_symbol *functions = (const void *)symbols->functions->data;
	struct frame frame = {.kind = FRAME_KERNEL, .origin = ORIGIN_LIBRARY, .module = "kernel"};
	u32 before = sorted_count_up_to(symbols->functions, return_address - 1);

	if (before) {
		frame.function = functions[before - 1].name;
		frame.module = functions[before - 1].module;
	}
	if (frame_has_mark(&frame, allocator_marks))
		frame.origin = ORIGIN_RUNTIME;
	return frame;
}

const struct stack *kernel_symbols_stack(struct kernel_symbols *symbols, const u64 *addresses,
					 u32 most)
{
	g_autofree const struct frame **frames = g_new(const struct frame *, most);
	u32 depth = 0;

	for (u32 i = 0; i < most && addresses[i]; i++) {
		struct frame frame = frame_at(symbols, addresses[i]);

		if (i < HOOK_DEPTH && frame_has_mark(&frame, hook_marks))
			depth = 0;
		else
			frames[depth++] = catalog_frame(symbols->catalog, &frame);
	}
	return catalog_stack(symbols->catalog, frames, depth, addresses[most - 1]);
}

bool kernel_stack_fills_slab(const struct stack *stack)
{
	static const char *const marks[] = {"allocate_slab", "alloc_slab_page",  "new_slab",
					    "__slab_alloc",  "cache_grow_begin", NULL};

	for (u32 i = 0; i < MIN(stack->depth, HOOK_DEPTH); i++)
		if (frame_has_mark(stack->frames[i], marks))
			return true;
	return false;
}
