/* Reads a symbol table and its names in pieces. */
#include "binary/elf_symbols.h"

#define MAX_SYMBOLS (8 * 1024 * 1024)
#define MAX_NAMES_BYTES GIB
#define MAX_CHAIN_LENGTH 4096
#define MAX_NAME_COPIES 64
#define MAX_RELOCATION_BYTES (64 * MIB)
#define CHUNK_ENTRIES 2048
#define CHUNK_BYTES (256 * KIB)
#define VERSION_HIDDEN 0x8000

struct gnu_hash {
	struct {
		u32 bucket_count, first_symbol, bloom_words, bloom_shift;
	} header;
	u64 bloom, buckets, chains; /* addresses */
};

/* An indirect function's address is that of its resolver, which is of no use to a probe. */
static bool is_defined(const Elf64_Sym *symbol)
{
	int type = ELF64_ST_TYPE(symbol->st_info);

	return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS &&
	       (type == STT_FUNC || type == STT_OBJECT || type == STT_NOTYPE);
}

static struct elf_symbol bounds_of(const Elf64_Sym *symbol)
{
	return (struct elf_symbol){.address = symbol->st_value, .size_bytes = symbol->st_size};
}

static bool read_word(struct elf_file *elf, u64 array, u64 index, u32 *out)
{
	return elf_file_read(elf, array + index * sizeof(*out), out, sizeof(*out));
}

static bool read_dynamic_symbol(struct elf_file *elf, u64 index, Elf64_Sym *out)
{
	u64 table = elf_file_dynamic(elf, DT_SYMTAB);

	return table && elf_file_read(elf, table + index * sizeof(*out), out, sizeof(*out)) &&
	       is_defined(out);
}

static bool is_export(struct elf_file *elf, u32 index, const char *name, struct elf_symbol *out)
{
	u64 versions = elf_file_dynamic(elf, DT_VERSYM);
	size_t size = strlen(name) + 1;
	g_autofree char *found = g_malloc(size);
	Elf64_Sym symbol;
	u16 version;

	if (!read_dynamic_symbol(elf, index, &symbol) ||
	    !elf_file_read(elf, elf_file_dynamic(elf, DT_STRTAB) + symbol.st_name, found, size) ||
	    memcmp(found, name, size) != 0)
		return false;
	if (versions && elf_file_read(elf, versions + 2ULL * index, &version, sizeof(version)) &&
	    version & VERSION_HIDDEN)
		return false;
	*out = bounds_of(&symbol);
	return true;
}

static bool read_gnu_hash(struct elf_file *elf, struct gnu_hash *out)
{
	u64 address = elf_file_dynamic(elf, DT_GNU_HASH);

	if (!address || !elf_file_read(elf, address, &out->header, sizeof(out->header)))
		return false;
	out->bloom = address + sizeof(out->header);
	out->buckets = out->bloom + sizeof(u64) * out->header.bloom_words;
	out->chains = out->buckets + sizeof(u32) * out->header.bucket_count;
	return out->header.bucket_count && out->header.bloom_words && out->header.bloom_shift < 32;
}

static bool find_by_gnu_hash(struct elf_file *elf, const struct gnu_hash *table, const char *name,
			     struct elf_symbol *out)
{
	u32 hash = 5381, index, link = 0;
	u64 word;

	for (const char *at = name; *at; at++)
		hash = hash * 33 + (u8)*at;

	u64 bits = 1ULL << hash % 64 | 1ULL << (hash >> table->header.bloom_shift) % 64;
	u64 word_address = table->bloom + sizeof(word) * (hash / 64 % table->header.bloom_words);

	if (!elf_file_read(elf, word_address, &word, sizeof(word)) || (word & bits) != bits ||
	    !read_word(elf, table->buckets, hash % table->header.bucket_count, &index) ||
	    index < table->header.first_symbol)
		return false;
	/* The low bit of a link ends the chain. */
	for (u32 step = 0; step < MAX_CHAIN_LENGTH && !(link & 1); step++, index++) {
		if (!read_word(elf, table->chains, index - table->header.first_symbol, &link))
			return false;
		if ((link | 1) == (hash | 1) && is_export(elf, index, name, out))
			return true;
	}
	return false;
}

static bool find_by_sysv_hash(struct elf_file *elf, const char *name, struct elf_symbol *out)
{
	u64 table = elf_file_dynamic(elf, DT_HASH);
	u32 hash = 0, bucket_count, index;

	if (!table || !read_word(elf, table, 0, &bucket_count) || !bucket_count)
		return false;
	for (const char *at = name; *at; at++) {
		hash = (hash << 4) + (u8)*at;
		hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
	}

	u64 slot = 2ULL + hash % bucket_count;

	for (u32 step = 0; step < MAX_CHAIN_LENGTH; step++) {
		if (!read_word(elf, table, slot, &index) || index == STN_UNDEF)
			return false;
		if (is_export(elf, index, name, out))
			return true;
		slot = 2ULL + bucket_count + index;
	}
	return false;
}

bool elf_file_find_export(struct elf_file *elf, const char *name, struct elf_symbol *out)
{
	struct gnu_hash table;

	return read_gnu_hash(elf, &table) ? find_by_gnu_hash(elf, &table, name, out)
					  : find_by_sysv_hash(elf, name, out);
}

static bool table_from_section(struct elf_file *elf, const char *name, struct elf_symbol_table *out)
{
	Elf64_Shdr symbols, names;

	if (!elf_file_section(elf, name, &symbols) ||
	    !elf_file_section_at(elf, symbols.sh_link, &names))
		return false;
	*out = (struct elf_symbol_table){
		.offset = symbols.sh_offset,
		.count = MIN(symbols.sh_size / sizeof(Elf64_Sym), MAX_SYMBOLS),
		.names_offset = names.sh_offset,
		.names_bytes = MIN(names.sh_size, MAX_NAMES_BYTES),
	};
	return true;
}

bool elf_symbols_full(struct elf_file *elf, struct elf_symbol_table *out)
{
	return table_from_section(elf, ".symtab", out);
}

/*
 * No dynamic tag gives the number of symbols, but the GNU hash table's last chain ends at the last
 * symbol.
 */
static u32 count_dynamic_symbols(struct elf_file *elf)
{
	u64 sysv_table = elf_file_dynamic(elf, DT_HASH), offset;
	u32 count = 0, link = 0;
	struct gnu_hash table;

	if (sysv_table && read_word(elf, sysv_table, 1, &count))
		return count;
	if (!read_gnu_hash(elf, &table) || !elf_file_address_to_offset(elf, table.buckets, &offset))
		return 0;

	g_autofree u32 *buckets = elf_file_load(
		elf, offset, sizeof(u32) * table.header.bucket_count, sizeof(u32) * MAX_SYMBOLS);

	for (u32 i = 0; buckets && i < table.header.bucket_count; i++)
		count = MAX(count, buckets[i]);
	for (u32 step = 0; step < MAX_CHAIN_LENGTH && !(link & 1); step++, count++)
		if (count < table.header.first_symbol ||
		    !read_word(elf, table.chains, count - table.header.first_symbol, &link))
			return 0;
	return count;
}

bool elf_symbols_dynamic(struct elf_file *elf, struct elf_symbol_table *out)
{
	if (table_from_section(elf, ".dynsym", out))
		return true;

	u64 count = count_dynamic_symbols(elf), names_bytes = elf_file_dynamic(elf, DT_STRSZ);

	out->count = MIN(count, MAX_SYMBOLS);
	out->names_bytes = MIN(names_bytes, MAX_NAMES_BYTES);
	return count &&
	       elf_file_address_to_offset(elf, elf_file_dynamic(elf, DT_SYMTAB), &out->offset) &&
	       elf_file_address_to_offset(elf, elf_file_dynamic(elf, DT_STRTAB),
					  &out->names_offset);
}

void elf_symbols_visit(struct elf_file *elf, const struct elf_symbol_table *table,
		       void (*visit)(const Elf64_Sym *symbol, void *context), void *context)
{
	g_autofree Elf64_Sym *chunk = g_new(Elf64_Sym, CHUNK_ENTRIES);

	for (u64 first = 0; first < table->count; first += CHUNK_ENTRIES) {
		u64 count = MIN(table->count - first, CHUNK_ENTRIES);

		if (!elf_file_read_offset(elf, table->offset + first * sizeof(*chunk), chunk,
					  count * sizeof(*chunk)))
			return;
		for (u64 i = 0; i < count; i++)
			if (is_defined(&chunk[i]))
				visit(&chunk[i], context);
	}
}

char *elf_symbols_name(struct elf_file *elf, const struct elf_symbol_table *table, u32 name)
{
	if (name >= table->names_bytes)
		return NULL;
	return elf_file_load(elf, table->names_offset + name,
			     MIN(table->names_bytes - name, MAX_SYMBOL_NAME_BYTES),
			     MAX_SYMBOL_NAME_BYTES);
}

struct name_search {
	u32 names[MAX_NAME_COPIES]; /* string table offsets of the name, perhaps as a suffix */
	u32 name_count;
	bool found;
	struct elf_symbol symbol;
};

static void find_spellings(struct elf_file *elf, const struct elf_symbol_table *table,
			   const char *name, struct name_search *search)
{
	size_t size = strlen(name) + 1;
	g_autofree char *chunk = g_malloc(CHUNK_BYTES + size);

	for (u64 first = 0; first < table->names_bytes; first += CHUNK_BYTES) {
		/*
		 * Chunks overlap by one byte less than the name's size, so each occurrence is found
		 * exactly once.
		 */
		u64 length = MIN(table->names_bytes - first, CHUNK_BYTES + size - 1);

		if (!elf_file_read_offset(elf, table->names_offset + first, chunk, length))
			return;
		for (char *at = chunk; (at = memmem(at, chunk + length - at, name, size)); at++) {
			bool is_whole = at > chunk && !at[-1];

			if (search->name_count < MAX_NAME_COPIES / (is_whole ? 1 : 2))
				search->names[search->name_count++] = first + (at - chunk);
		}
	}
}

static void match_name(const Elf64_Sym *symbol, void *context)
{
	struct name_search *search = context;

	if (search->found && ELF64_ST_BIND(symbol->st_info) == STB_LOCAL)
		return;
	for (u32 i = 0; i < search->name_count; i++) {
		if (symbol->st_name == search->names[i]) {
			search->found = true;
			search->symbol = bounds_of(symbol);
		}
	}
}

bool elf_file_find(struct elf_file *elf, const char *name, struct elf_symbol *out)
{
	struct elf_symbol_table table;
	struct name_search search = {0};

	if (elf_file_find_export(elf, name, out))
		return true;
	if (!elf_symbols_full(elf, &table))
		return false;
	find_spellings(elf, &table, name, &search);
	if (search.name_count)
		elf_symbols_visit(elf, &table, match_name, &search);
	if (search.found)
		*out = search.symbol;
	return search.found;
}

static bool find_relocation(struct elf_file *elf, s64 table_tag, s64 size_tag, u64 slot_address,
			    Elf64_Rela *out)
{
	u64 table = elf_file_dynamic(elf, table_tag), size = elf_file_dynamic(elf, size_tag);
	u64 total = MIN(size, MAX_RELOCATION_BYTES) / sizeof(*out);
	g_autofree Elf64_Rela *chunk = g_new(Elf64_Rela, CHUNK_ENTRIES);

	for (u64 first = 0; first < total; first += CHUNK_ENTRIES) {
		u64 count = MIN(total - first, CHUNK_ENTRIES);

		if (!elf_file_read(elf, table + first * sizeof(*out), chunk, count * sizeof(*out)))
			return false;
		for (u64 i = 0; i < count; i++) {
			if (chunk[i].r_offset == slot_address) {
				*out = chunk[i];
				return true;
			}
		}
	}
	return false;
}

bool elf_symbols_slot_target(struct elf_file *elf, u64 slot_address, struct elf_symbol *out)
{
	Elf64_Rela relocation;
	Elf64_Sym symbol;

	if (!find_relocation(elf, DT_JMPREL, DT_PLTRELSZ, slot_address, &relocation) &&
	    !find_relocation(elf, DT_RELA, DT_RELASZ, slot_address, &relocation))
		return false;

	u32 type = ELF64_R_TYPE(relocation.r_info);

	if ((type != ELF_RELOCATION(JUMP_SLOT) && type != ELF_RELOCATION(GLOB_DAT)) ||
	    !read_dynamic_symbol(elf, ELF64_R_SYM(relocation.r_info), &symbol))
		return false;
	*out = bounds_of(&symbol);
	return true;
}

char *elf_symbols_slot_name(struct elf_file *elf, u64 slot_address)
{
	struct elf_symbol_table table;
	Elf64_Rela relocation;
	Elf64_Sym symbol;

	if (!find_relocation(elf, DT_RELA, DT_RELASZ, slot_address, &relocation) ||
	    !elf_symbols_dynamic(elf, &table))
		return NULL;
	u64 index = ELF64_R_SYM(relocation.r_info);

	if (!index || index >= table.count ||
	    !elf_file_read_offset(elf, table.offset + index * sizeof(symbol), &symbol,
				  sizeof(symbol)))
		return NULL;
	return elf_symbols_name(elf, &table, symbol.st_name);
}

bool elf_file_imports(struct elf_file *elf, const char *name)
{
	struct name_search search = {0};
	struct elf_symbol_table table;

	if (!elf_symbols_dynamic(elf, &table))
		return false;
	find_spellings(elf, &table, name, &search);

	g_autofree Elf64_Sym *symbols =
		search.name_count ? elf_file_load(elf, table.offset, table.count * sizeof(*symbols),
						  MAX_SYMBOLS * sizeof(*symbols))
				  : NULL;

	for (u64 i = 0; symbols && i < table.count; i++)
		for (u32 copy = 0; copy < search.name_count; copy++)
			if (symbols[i].st_name == search.names[copy] &&
			    symbols[i].st_shndx == SHN_UNDEF)
				return true;
	return false;
}
