/* Runs each entry of .eh_frame, and gathers the rules into one sorted list. */
#include "binary/unwind_rows.h"

#include "binary/eh_index.h"
#include "binary/infer_unwind_rules.h"

/* The limit on rows in one unwind table: about ten times what libtorch_cpu needs. */
#define MAX_ROWS (20 * 1000 * 1000)
#define MAX_RULES 65535
#define RECENT_RULES 1024
/* A smaller gap between functions is only padding. */
#define MIN_GAP_BYTES 16
#define MAX_GAPS 1024
#define MAX_INFERRED_BYTES MIB

struct builder {
	struct unwind_rows *out;
	u32 row_count; /* `rows` is grown ahead of this */
	u32 function_offset;
	GHashTable *rule_numbers;
	u16 recent[RECENT_RULES]; /* a cache by hash, so few rows need `rule_numbers` */
};

static guint rule_hash(const void *rule)
{
	u64 words[2];

	memcpy(words, rule, sizeof(words));
	return hash_mix(hash_mix(0, words[0]), words[1]);
}

static gboolean rule_equal(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct unwind_rule)) == 0;
}

static u32 number_of(struct builder *builder, const struct unwind_rule *rule)
{
	GArray *rules = builder->out->rules;
	u16 *recent = &builder->recent[rule_hash(rule) % RECENT_RULES];

	if (rule->kind == UNWIND_NONE)
		return 0;
	if (rule_equal(rule, &g_array_index(rules, struct unwind_rule, *recent)))
		return *recent;
	*recent = GPOINTER_TO_UINT(g_hash_table_lookup(builder->rule_numbers, rule));
	if (!*recent && rules->len < MAX_RULES) {
		*recent = rules->len;
		g_array_append_vals(rules, rule, 1);
		g_hash_table_insert(builder->rule_numbers, g_memdup2(rule, sizeof(*rule)),
				    GUINT_TO_POINTER(*recent));
	}
	return *recent;
}

static void add_row(u64 offset, const struct unwind_rule *rule, void *context)
{
	struct builder *builder = context;
	struct unwind_row row = {builder->function_offset + offset, number_of(builder, rule)};
	GArray *array = builder->out->rows;

	if (builder->row_count == array->len)
		g_array_set_size(array, array->len + 4096);

	struct unwind_row *rows = (void *)array->data;
	u32 count = builder->row_count;

	/* If a function starts where the last one ended, drop the row that marked that end. */
	if (count && rows[count - 1].file_offset == row.file_offset)
		count--;
	if (row.rule != (count ? rows[count - 1].rule : 0) && count < MAX_ROWS)
		rows[count++] = row;
	builder->row_count = count;
}

static void add_functions(struct elf_file *elf, struct frames *frames, struct builder *builder)
{
	/*
	 * In a valid file the unwind programs do not overlap, so their total fits the section. This
	 * limit bounds the time spent on a malformed file.
	 */
	u64 budget_bytes = frames->bytes.size, end_offset = 0, offset;
	struct eh_function function;

	for (u64 i = 0; i < frames->index.count && builder->row_count < MAX_ROWS; i++) {
		if (!frames_function(frames, i, &function) ||
		    !elf_file_address_to_offset(elf, function.address, &offset) ||
		    offset < end_offset || offset + function.size_bytes > UINT32_MAX ||
		    reader_left(&function.program) > budget_bytes)
			continue;
		budget_bytes -= reader_left(&function.program);
		builder->function_offset = offset;
		end_offset = offset + function.size_bytes;
		eh_run(&frames->common, &function, add_row, builder);
		if (builder->row_count < MAX_ROWS)
			add_row(function.size_bytes, &(struct unwind_rule){0}, builder);
	}
}

static void keep_entry_only(GArray *gaps, u64 entry)
{
	u32 count = 0;

	array_for_each(const struct elf_symbol, gap, gaps)
		if (entry - gap->address < gap->size_bytes && gap->size_bytes <= MAX_INFERRED_BYTES)
			g_array_index(gaps, struct elf_symbol, count++) = *gap;
	g_array_set_size(gaps, count);
}

static int by_address(const void *left, const void *right)
{
	return COMPARE(((const struct elf_symbol *)left)->address,
		       ((const struct elf_symbol *)right)->address);
}

/*
 * Go keeps frame pointers, but not in these two functions, which first touch most of a Go program's
 * pages.
 */
static void keep_go_leaves(struct elf_file *elf, const Elf64_Shdr *text, GArray *gaps)
{
	static const char *const names[] = {"runtime.memmove", "runtime.memclrNoHeapPointers"};
	struct elf_symbol leaf;

	g_array_set_size(gaps, 0);
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (elf_file_find(elf, names[i], &leaf) && leaf.size_bytes <= MAX_INFERRED_BYTES &&
		    leaf.address - text->sh_addr < text->sh_size)
			g_array_append_val(gaps, leaf);
	g_array_sort(gaps, by_address);
}

/*
 * Returns the ranges of .text (struct elf_symbol) that have no unwind rule and are worth decoding.
 */
static GArray *find_gaps(struct elf_file *elf, const GArray *rows, const Elf64_Shdr *text)
{
	const struct unwind_row *row = (void *)rows->data;
	GArray *gaps = array_new(struct elf_symbol);
	u64 total_bytes = 0;

	for (u32 i = 0; i <= rows->len; i++) {
		u64 start = MAX(i ? row[i - 1].file_offset : 0, text->sh_offset);
		u64 end = MIN(i < rows->len ? row[i].file_offset : UINT32_MAX,
			      text->sh_offset + text->sh_size);
		struct elf_symbol gap = {start - text->sh_offset + text->sh_addr, end - start};

		if ((!i || !row[i - 1].rule) && start + MIN_GAP_BYTES <= end) {
			g_array_append_val(gaps, gap);
			total_bytes += gap.size_bytes;
		}
	}
	/*
	 * A static program may contain all of musl, which has no unwind data. Any other contains at
	 * most musl's _start.
	 */
	if (total_bytes > MAX_INFERRED_BYTES || gaps->len > MAX_GAPS ||
	    (total_bytes < text->sh_size / 2 && !elf_file_is_static(elf)))
		keep_entry_only(gaps, elf_file_segment(elf, PT_INTERP) ? elf_file_entry(elf) : 0);
	if (elf_file_is_go(elf))
		keep_go_leaves(elf, text, gaps);
	return gaps;
}

static void copy_row(struct builder *builder, const struct unwind_row *row)
{
	struct unwind_rule rule = g_array_index(builder->out->rules, struct unwind_rule, row->rule);

	builder->function_offset = 0;
	add_row(row->file_offset, &rule, builder);
}

static void fill_gaps(struct elf_file *elf, struct builder *builder)
{
	Elf64_Shdr text;

	if (!elf_file_section(elf, ".text", &text))
		return;

	g_autoptr(GArray) gaps = find_gaps(elf, builder->out->rows, &text);

	if (!gaps->len)
		return;

	g_autoptr(GArray) entries = unwind_code_entries(elf);
	g_autoptr(GArray) old = builder->out->rows;
	const struct unwind_row *rows = (void *)old->data;
	u32 copied = 0;

	builder->out->rows = array_new(struct unwind_row);
	builder->row_count = 0;
	array_for_each(const struct elf_symbol, gap, gaps) {
		u64 offset = gap->address - text.sh_addr + text.sh_offset;

		while (copied < old->len && rows[copied].file_offset <= offset)
			copy_row(builder, &rows[copied++]);
		builder->function_offset = offset;
		unwind_code_infer(elf, gap, entries, add_row, builder);
		add_row(gap->size_bytes, &(struct unwind_rule){0}, builder);
	}
	while (copied < old->len)
		copy_row(builder, &rows[copied++]);
	g_array_set_size(builder->out->rows, builder->row_count);
}

int unwind_rows_read(struct elf_file *elf, struct unwind_rows *out)
{
	g_autoptr(GHashTable) numbers = g_hash_table_new_full(rule_hash, rule_equal, g_free, NULL);
	struct builder builder = {.out = out, .rule_numbers = numbers};
	struct frames frames;
	int error = frames_load(elf, &frames);

	out->rows = g_array_sized_new(FALSE, FALSE, sizeof(struct unwind_row),
				      error ? 0 : frames.bytes.size / 6);
	out->rules = g_array_set_size(array_new(struct unwind_rule), 1);
	if (!error)
		add_functions(elf, &frames, &builder);
	frames_clear(&frames);
	g_array_set_size(out->rows, builder.row_count);
	if (builder.row_count < MAX_ROWS)
		fill_gaps(elf, &builder);
	if (builder.row_count && builder.row_count < MAX_ROWS)
		return 0;
	unwind_rows_clear(out);
	return builder.row_count || error == -E2BIG ? -E2BIG : -ENOENT;
}

void unwind_rows_clear(struct unwind_rows *rows)
{
	g_clear_pointer(&rows->rows, g_array_unref);
	g_clear_pointer(&rows->rules, g_array_unref);
}
