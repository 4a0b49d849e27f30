/* Writing recordings and reading them back, whole and damaged. */
#include "record/chunks.h"
#include "record/encoding.h"
#include "record/recorder.h"
#include "record/recording.h"
#include "sample_report.h"
#include "unit.h"

#define REPORTS 6
#define EVERYTHING ((struct view_options){.show_allocs = true})

struct opened {
	struct memory_file file;
	struct catalog *catalog;
	struct recording *recording;
	int error;
	u32 count;
};

static struct opened open_bytes(const void *data, size_t size)
{
	struct opened opened = {memory_file_of(data, size), .catalog = catalog_open()};
	char *path = (char *)catalog_string(opened.catalog, opened.file.path);

	opened.error = recording_open(path, opened.catalog, &opened.recording);
	opened.count = opened.error ? 0 : recording_stamps(opened.recording)->len;
	return opened;
}

static void opened_clear(struct opened *opened)
{
	recording_close(opened->recording);
	catalog_close(opened->catalog);
	close(opened->file.fd);
}

#define auto_opened __attribute__((cleanup(opened_clear))) struct opened

/* `ends` gets the file's size after each report. */
static GString *record_samples(size_t *ends)
{
	struct catalog *catalog = catalog_open();
	struct recorder *recorder = recorder_open();
	GString *file = g_string_new(NULL);

	for (u32 i = 0; i < REPORTS; i++) {
		g_autoptr(Snapshot) snapshot = sample_report(catalog, i + 1);

		assert_int_equal(recorder_add(recorder, snapshot, file), 0);
		ends[i] = file->len;
	}
	recorder_close(recorder);
	catalog_close(catalog);
	return file;
}

static void assert_same_json(const struct snapshot *a, const struct snapshot *b,
			     struct view_options options)
{
	g_autofree char *left = rendered(output_json, a, options);
	g_autofree char *right = rendered(output_json, b, options);

	assert_string_equal(left, right);
}

static void assert_is_sample(const struct opened *opened, u32 index)
{
	g_autoptr(Snapshot) read = recording_read(opened->recording, index);
	g_autoptr(Snapshot) made = sample_report(opened->catalog, index + 1);

	assert_same_json(read, made, EVERYTHING);
	assert_same_json(read, made, (struct view_options){.keep_young = true, .by = BY_CGROUP});
}

/* A member that field_tables.c lacks would be lost from recordings and JSON without a word. */
TEST(the_field_tables_leave_no_hole_in_a_struct)
{
	const struct {
		const struct shape *shape;
		size_t end;
	} cases[] = {
		{&row_shape, sizeof(struct row)},
		{&block_shape, sizeof(struct block)},
		{&account_shape, sizeof(struct account)},
		{&accuracy_shape, sizeof(struct accuracy)},
		{&machine_shape, sizeof(struct machine)},
		{&cgroup_shape, sizeof(struct cgroup)},
		{&holder_shape, offsetof(struct holder, kept_at)},
		{&statement_shape, sizeof(struct statement)},
		{&census_shape, sizeof(struct census)},
		{&census_owner_shape, sizeof(struct census_owner)},
		{&census_thread_shape, offsetof(struct census_thread, at)},
		{&gpu_account_shape, sizeof(struct gpu_account)},
		{&layer_state_shape, sizeof(struct layer_state)},
		{&process_shape, offsetof(struct process, layers)},
		{&finding_shape, offsetof(struct finding, top_rows)},
		{&snapshot_shape, offsetof(struct snapshot, accuracy)},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		size_t word_count = cases[i].end / 8;
		g_autofree bool *is_listed = g_new0(bool, word_count);

		for (EACH_FIELD(field, cases[i].shape))
			if (field->offset < cases[i].end)
				is_listed[field->offset / 8] = true;
		if (memchr(is_listed, false, word_count))
			fail_msg("struct %s has a member that field_tables.c lacks",
				 cases[i].shape->name);
	}
}

TEST(every_report_reads_back_in_any_order)
{
	size_t ends[REPORTS];
	g_autoptr(GString) file = record_samples(ends);
	auto_opened opened = open_bytes(file->str, file->len);

	assert_int_equal(opened.count, REPORTS);
	for (u32 i = 0; i < 2 * REPORTS; i++)
		assert_is_sample(&opened, i < REPORTS ? i : 2 * REPORTS - 1 - i);
}

static struct snapshot *churning_report(struct catalog *catalog, u32 seed)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	struct snapshot *snapshot = snapshot_new();

	snapshot->layers = ALL_LAYERS;
	for (u32 i = 0; i < 60; i++) {
		u32 line = 1 + (i * 7 + seed) % 60;

		if (g_rand_int_range(random, 0, 10) < (int)(seed % 11))
			continue;
		add_row(snapshot, line % 2, 1, sample_stack(catalog, "f", line),
			g_rand_int_range(random, 1, 4));
		for (u32 n = g_rand_int_range(random, 0, 3); n; n--)
			g_array_append_vals(
				snapshot->blocks,
				&(struct block){snapshot->rows->len - 1, line * 16 + n, n, seed},
				1);
	}
	return snapshot;
}

TEST(rows_and_blocks_survive_churn)
{
	struct catalog *catalog = catalog_open();
	struct recorder *recorder = recorder_open();
	g_autoptr(GString) file = g_string_new(NULL);

	for (u32 seed = 0; seed < 50; seed++) {
		g_autoptr(Snapshot) snapshot = churning_report(catalog, seed);

		recorder_add(recorder, snapshot, file);
	}

	auto_opened opened = open_bytes(file->str, file->len);

	for (u32 seed = 0; seed < 50; seed++) {
		g_autoptr(Snapshot) read = recording_read(opened.recording, seed);
		g_autoptr(Snapshot) made = churning_report(catalog, seed);

		assert_same_json(read, made, EVERYTHING);
	}
	recorder_close(recorder);
	catalog_close(catalog);
}

TEST(a_cut_or_a_flipped_bit_at_any_byte_keeps_the_reports_before_it)
{
	size_t ends[REPORTS];
	g_autoptr(GString) file = record_samples(ends);
	u32 whole = 0;

	for (size_t at = 0; at < file->len; at++) {
		whole += at == ends[whole];

		auto_opened cut = open_bytes(file->str, at);

		file->str[at] ^= 4;

		auto_opened flipped = open_bytes(file->str, file->len);

		file->str[at] ^= 4;
		assert_int_equal(cut.count, whole);
		assert_int_equal(flipped.count, whole);
		if (whole && at % 16 == 0)
			assert_is_sample(&cut, whole - 1);
	}
}

static void put_numbers(GString *out, const u64 *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		put_uleb128(out, numbers[i]);
}

#define PUT(out, ...) put_numbers(out, (u64[]){__VA_ARGS__}, G_N_ELEMENTS(((u64[]){__VA_ARGS__})))

static void put_name(GString *out, const char *name, u64 number)
{
	put_text(out, name);
	put_uleb128(out, number);
}

/* One row, among a table and fields that we have never heard of. */
static struct opened open_from_the_future(const char *layer)
{
	g_autoptr(GString) schema = g_string_new("\3"), report = g_string_new(NULL),
			   tables = g_string_new(NULL), file = g_string_new(NULL);
	struct chunk_writer *writer = chunk_writer_open();

	put_name(schema, "frames", 1);
	put_name(schema, "column", CELL_NUMBER);
	PUT(schema, 0, 0);
	put_name(schema, "sockets", 1);
	put_name(schema, "port", CELL_NUMBER);
	PUT(schema, 0, 0);
	put_name(schema, "rows", 3);
	put_name(schema, "heat", CELL_NUMBER);
	PUT(schema, 0, 0);
	put_name(schema, "bytes", CELL_NUMBER);
	PUT(schema, 0, 0);
	put_name(schema, "layer", CELL_ENUM);
	PUT(schema, 0, 1);
	put_text(schema, layer);
	PUT(tables, 0, 1, 0, 1, 0, zigzag(80));
	PUT(tables, 0, 1, 0, 1, 0, zigzag(99), 1, 0, zigzag(4096), 0);
	PUT(report, ENTRY_REPORT, 0, 0, 0, tables->len);
	g_string_append_len(report, tables->str, (gssize)tables->len);
	chunk_write(writer, schema, file);
	chunk_write(writer, report, file);
	chunk_writer_close(writer);
	return open_bytes(file->str, file->len);
}

TEST(unknown_fields_are_skipped_and_an_unknown_layer_is_refused)
{
	auto_opened opened = open_from_the_future("tensor");
	auto_opened refused = open_from_the_future("disk");
	g_autoptr(Snapshot) snapshot = recording_read(opened.recording, 0);
	const struct row *row = (const void *)snapshot->rows->data;

	assert_int_equal(snapshot->rows->len, 1);
	assert_true(row->layer == LAYER_TENSOR && row->bytes == 4096 && row->device == UNKNOWN);
	assert_int_equal(refused.error, -EPROTONOSUPPORT);
}

TEST(saved_json_gives_the_same_json_again)
{
	struct catalog *catalog = catalog_open();
	g_autoptr(Snapshot) made = sample_report(catalog, 4);
	const struct view_options options = {.top = 2, .show_allocs = true};
	g_autofree char *saved = rendered(output_json, made, options);
	auto_opened opened = open_bytes(saved, strlen(saved));
	g_autoptr(Snapshot) read = recording_read(opened.recording, 0);
	g_autofree char *again = rendered(output_json, read, options);
	g_autoptr(GString) expected = g_string_new(saved);

	/* The replacement character is valid text the second time. */
	g_string_replace(expected, "\\ufffd", "\357\277\275", 0);
	assert_string_equal(again, expected->str);
	catalog_close(catalog);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_field_tables_leave_no_hole_in_a_struct),
		cmocka_unit_test(every_report_reads_back_in_any_order),
		cmocka_unit_test(rows_and_blocks_survive_churn),
		cmocka_unit_test(a_cut_or_a_flipped_bit_at_any_byte_keeps_the_reports_before_it),
		cmocka_unit_test(unknown_fields_are_skipped_and_an_unknown_layer_is_refused),
		cmocka_unit_test(saved_json_gives_the_same_json_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
