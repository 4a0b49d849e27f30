/* Writes each binary's unwind table into BPF's arrays, and reuses the space of released tables. */
#include "probe/unwind_store.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/memory_quota.h"
#include "binary/unwind_rows.h"

#define SHARD_BYTES (STORE_SHARD_WORDS * sizeof(u32))

/*
 * Building a table takes about this many times the size of .eh_frame, for that section, the rows
 * and the table.
 */
#define BUILDING_TIMES 4

struct extent {
	u32 start, words;
};

struct stored_table {
	struct unwind_table table;
	u32 words, users;
	char *build; /* or NULL */
};

struct unwind_store {
	struct kernel *kernel;
	u32 *words; /* address space for all BPF arrays (shards); each is mapped when created */
	u32 shards;
	GArray *free_extents; /* by start */
	GHashTable *by_build;
	GHashTable *rule_numbers; /* keyed by the rules in the kernel's own array */
};

static guint rule_hash(const void *key)
{
	u64 halves[2];

	memcpy(halves, key, sizeof(halves));
	return hash_mix(hash_mix(0, halves[0]), halves[1]);
}

static gboolean rule_equal(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct unwind_rule)) == 0;
}

struct unwind_store *unwind_store_open(struct kernel *kernel)
{
	struct unwind_store *store = g_new0(struct unwind_store, 1);
	struct extent everything = {0, STORE_MAX_SHARDS * STORE_SHARD_WORDS};

	store->kernel = kernel;
	store->words = mmap(NULL, STORE_MAX_SHARDS * SHARD_BYTES, PROT_NONE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	store->free_extents = array_new(struct extent);
	if (store->words != MAP_FAILED)
		g_array_append_val(store->free_extents, everything);
	store->by_build = g_hash_table_new(g_str_hash, g_str_equal);
	store->rule_numbers = g_hash_table_new(rule_hash, rule_equal);
	g_hash_table_add(store->rule_numbers, kernel_rules(kernel));
	return store;
}

void unwind_store_close(struct unwind_store *store)
{
	if (!store)
		return;
	if (store->words != MAP_FAILED)
		munmap(store->words, STORE_MAX_SHARDS * SHARD_BYTES);
	quota_count_outside(-(s64)(store->shards * SHARD_BYTES));
	g_hash_table_unref(store->rule_numbers);
	g_hash_table_unref(store->by_build);
	g_array_unref(store->free_extents);
	g_free(store);
}

static bool add_shard(struct unwind_store *store)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	auto_fd int fd =
		bpf_map_create(BPF_MAP_TYPE_ARRAY, "store_shard", sizeof(u32),
			       STORE_PAGE_WORDS * sizeof(u32), STORE_SHARD_PAGES, &options);

	if (fd < 0 ||
	    bpf_map_update_elem(kernel_store_fd(store->kernel), &store->shards, &fd, BPF_ANY) ||
	    mmap(store->words + (size_t)store->shards * STORE_SHARD_WORDS, SHARD_BYTES,
		 PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED)
		return false;
	store->shards++;
	quota_count_outside(SHARD_BYTES);
	return true;
}

static bool take_words(struct unwind_store *store, u64 words, u32 *start)
{
	array_for_each(struct extent, extent, store->free_extents) {
		if (extent->words < words)
			continue;
		while ((u64)store->shards * STORE_SHARD_WORDS < extent->start + words)
			if (!add_shard(store))
				return false;
		*start = extent->start;
		extent->start += words;
		extent->words -= words;
		return true;
	}
	return false;
}

static int compare_extents(const void *a, const void *b)
{
	return COMPARE(((const struct extent *)a)->start, ((const struct extent *)b)->start);
}

static void return_words(struct unwind_store *store, struct extent returned)
{
	GArray *extents = store->free_extents;
	u32 kept = 0;

	g_array_append_val(extents, returned);
	g_array_sort(extents, compare_extents);
	array_for_each(const struct extent, extent, extents) {
		struct extent *last = &g_array_index(extents, struct extent, MAX(kept, 1) - 1);

		if (kept && last->start + last->words == extent->start)
			last->words += extent->words;
		else if (extent->words)
			g_array_index(extents, struct extent, kept++) = *extent;
	}
	g_array_set_size(extents, kept);
}

/* When there is no room for a rule, its frames fall back on the frame pointer. */
static u32 rule_number(struct unwind_store *store, const struct unwind_rule *rule)
{
	struct unwind_rule *rules = kernel_rules(store->kernel);
	struct unwind_rule *known = g_hash_table_lookup(store->rule_numbers, rule);
	u32 count = g_hash_table_size(store->rule_numbers);

	if (known || count == MAX_RULES)
		return known ? known - rules : 0;
	rules[count] = *rule;
	g_hash_table_add(store->rule_numbers, &rules[count]);
	return count;
}

/* The layout is described in bpf/abi.h. */
static void write_table(struct unwind_store *store, const struct unwind_table *table,
			const struct unwind_rows *rows)
{
	g_autofree u32 *numbers = g_new(u32, rows->rules->len);
	const struct unwind_row *row = (const void *)rows->rows->data, *end = row + rows->rows->len;
	u32 *directory = store->words + table->directory;
	u32 next = table->directory + table->pages + 1, rule = 0;

	for (u32 i = 0; i < rows->rules->len; i++)
		numbers[i] = rule_number(store, &g_array_index(rows->rules, struct unwind_rule, i));
	for (u32 page = 0; page < table->pages; page++) {
		directory[page] = next;
		store->words[next++] = rule;
		/*
		 * A rule that starts at the page's first byte replaces the one continued from the
		 * last page.
		 */
		for (; row < end && row->file_offset >> SMALL_PAGE_BITS == table->first_page + page;
		     row++) {
			rule = numbers[row->rule];
			next -= row->file_offset % SMALL_PAGE_BYTES == 0;
			store->words[next++] =
				row->file_offset % SMALL_PAGE_BYTES << RULE_BITS | rule;
		}
	}
	directory[table->pages] = next;
}

static struct stored_table *load_table(struct unwind_store *store, struct elf_file *elf)
{
	__attribute__((cleanup(unwind_rows_clear))) struct unwind_rows rows = {0};
	struct stored_table stored = {0};

	if (unwind_rows_read(elf, &rows) || !rows.rows->len)
		return NULL;
	const struct unwind_row *all = (const void *)rows.rows->data;

	stored.table.first_page = all[0].file_offset >> SMALL_PAGE_BITS;
	stored.table.pages = (all[rows.rows->len - 1].file_offset >> SMALL_PAGE_BITS) + 1 -
			     stored.table.first_page;
	stored.words = 2 * stored.table.pages + 1 + rows.rows->len;
	if (!take_words(store, stored.words, &stored.table.directory)) {
		log_warning("no room for more unwind tables: some stacks will be truncated");
		return NULL;
	}
	write_table(store, &stored.table, &rows);
	return g_memdup2(&stored, sizeof(stored));
}

bool unwind_store_can_afford(struct elf_file *elf)
{
	Elf64_Shdr frames;

	return !elf_file_section(elf, ".eh_frame", &frames) ||
	       quota_permits((s64)MIN(frames.sh_size, GIB) * BUILDING_TIMES, OMITTED_UNWIND_TABLES);
}

const struct unwind_table *unwind_store_get(struct unwind_store *store, struct elf_file *elf)
{
	g_autofree char *build = NULL;
	struct stat file;

	/* Stripping or patching keeps the build id, and may move the code within the file. */
	if (elf_file_build_id(elf) && !fstat(elf_file_fd(elf), &file))
		build = g_strdup_printf("%s %lld", elf_file_build_id(elf), (long long)file.st_size);
	struct stored_table *stored = build ? g_hash_table_lookup(store->by_build, build) : NULL;

	if (!stored && !(stored = load_table(store, elf)))
		return NULL;
	if (!stored->users++ && build) {
		stored->build = g_steal_pointer(&build);
		g_hash_table_insert(store->by_build, stored->build, stored);
	}
	return &stored->table;
}

void unwind_store_put(struct unwind_store *store, const struct unwind_table *table)
{
	struct stored_table *stored = (struct stored_table *)table;

	if (!stored || --stored->users)
		return;
	if (stored->build)
		g_hash_table_remove(store->by_build, stored->build);
	return_words(store, (struct extent){table->directory, stored->words});
	g_free(stored->build);
	g_free(stored);
}

bool unwind_table_range(const struct unwind_table *table, u64 start, u64 end, u64 file_offset,
			struct code_range *out)
{
	u64 mapped_page = file_offset >> SMALL_PAGE_BITS;
	u64 first = MAX(mapped_page, table->first_page);
	u64 last = MIN(mapped_page + ((end - start) >> SMALL_PAGE_BITS),
		       (u64)table->first_page + table->pages);

	*out = (struct code_range){
		.start = start + ((first - mapped_page) << SMALL_PAGE_BITS),
		.pages = last - first,
		.directory = table->directory + (first - table->first_page),
	};
	return first < last;
}
