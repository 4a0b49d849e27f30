/* Sorts a symbol table's functions by address, and finds the one at an address. */
#include "symbol/function_index.h"

#include "base/memory_quota.h"
#include "symbol/address_search.h"

/* How many earlier symbols a lookup checks, to get past aliases and labels inside a function. */
#define MAX_NEIGHBOURS 32
#define MAX_FUNCTION_BYTES INT32_MAX

struct function {
	u64 address;
	u32 name;
	u32 size_bytes : 31;
	u32 is_local : 1;
};

struct function_index {
	struct elf_file *elf;
	struct elf_symbol_table table;
	GArray *functions;
};

static void add_function(const Elf64_Sym *symbol, void *functions)
{
	struct function function = {
		.address = symbol->st_value,
		.name = symbol->st_name,
		.size_bytes = CLAMP(symbol->st_size, 1, MAX_FUNCTION_BYTES),
		.is_local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL,
	};
	int type = ELF64_ST_TYPE(symbol->st_info);

	if (symbol->st_name && (type == STT_FUNC || (type == STT_NOTYPE && symbol->st_size)))
		g_array_append_val(functions, function);
}

struct function_index *function_index_open(struct elf_file *elf,
					   const struct elf_symbol_table *table)
{
	/* Sorting needs a second copy of the array. */
	if (!quota_permits((s64)(2 * table->count * sizeof(struct function)), OMITTED_SYMBOLS))
		return NULL;
	struct function_index *index = g_new(struct function_index, 1);

	*index = (struct function_index){elf, *table, array_new(struct function)};
	elf_symbols_visit(elf, table, add_function, index->functions);
	sorted_by_address(index->functions);
	return index;
}

void function_index_close(struct function_index *index)
{
	if (!index)
		return;
	g_array_unref(index->functions);
	g_free(index);
}

static size_t leading_underscores(const char *name)
{
	bool is_mangled = g_str_has_prefix(name, "_Z") || g_str_has_prefix(name, "_R");

	return is_mangled ? 0 : strspn(name, "_");
}

/*
 * Ranks a function's aliases. Lower is better: `malloc` beats `__libc_malloc`, `free` beats
 * `cfree`.
 */
static u64 obscurity(const struct function *function, const char *name)
{
	return (u64)leading_underscores(name) << 32 | (u64)function->is_local << 31 |
	       strcspn(name, "@");
}

char *function_index_find(struct function_index *index, u64 address, bool *is_reserved)
{
	const struct function *functions = (void *)index->functions->data, *best = NULL;
	u32 after = sorted_count_up_to(index->functions, address);
	char *best_name = NULL;

	for (u32 i = after; i-- && after - i <= MAX_NEIGHBOURS;) {
		const struct function *function = &functions[i];

		if (best && function->address != best->address)
			break;
		if (address - function->address >= function->size_bytes)
			continue;

		g_autofree char *name = elf_symbols_name(index->elf, &index->table, function->name);

		if (!name || !*name)
			continue;
		*is_reserved |= leading_underscores(name) > 1 ||
				(leading_underscores(name) && g_ascii_isupper(name[1]));
		if (!best || obscurity(function, name) < obscurity(best, best_name)) {
			best = function;
			g_free(best_name);
			best_name = g_steal_pointer(&name);
		}
	}
	return best_name;
}
