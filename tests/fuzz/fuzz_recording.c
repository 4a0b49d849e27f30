/*
 * Reads the input as a recording or as saved JSON, may judge it again, and writes every format.
 * Checksums and compression would hide a recording's content from the fuzzer, so an input that
 * starts with "edit" is instead a list of changes to the chunks of a valid one.
 */
#include "../unit/sample_report.h"
#include "base/byte_reader.h"
#include "cli/rediagnose_recording.h"
#include "output/diff_output.h"
#include "record/chunks.h"
#include "record/recorder.h"
#include "record/recording.h"

#define REPORTS 3

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static void unpack_sample(GString **payloads)
{
	struct catalog *catalog = catalog_open();
	struct recorder *recorder = recorder_open();
	g_autoptr(GString) packed = g_string_new(NULL);

	for (s64 step = 1; step <= REPORTS; step++) {
		g_autoptr(Snapshot) snapshot = sample_report(catalog, step + 1);

		recorder_add_sample(recorder, snapshot, packed);
		recorder_add(recorder, snapshot, packed);
	}

	g_string_erase(packed, 0, RECORDING_HEADER_BYTES);

	gzFile file = gzdopen(memory_file_of(packed->str, packed->len).fd, "r");
	struct chunk_reader *chunks = chunk_reader_open(file);

	for (u32 i = 0; i <= REPORTS; i++)
		g_assert_true(chunk_read(chunks, payloads[i] = g_string_new(NULL)) == 0);
	chunk_reader_close(chunks);
	gzclose(file);
	recorder_close(recorder);
	catalog_close(catalog);
}

/* An edit is a chunk, an offset, how many bytes to remove and to insert, and those bytes. */
static void pack_edited(struct reader edits, GString *out)
{
	static GString *originals[REPORTS + 1];
	struct chunk_writer *writer = chunk_writer_open();
	GString *payloads[REPORTS + 1];

	if (!originals[0])
		unpack_sample(originals);
	for (u32 i = 0; i <= REPORTS; i++)
		payloads[i] = g_string_new_len(originals[i]->str, (gssize)originals[i]->len);
	while (reader_left(&edits)) {
		GString *payload = payloads[reader_uint(&edits, 1) % (REPORTS + 1)];
		size_t at = reader_uint(&edits, 2) % (payload->len + 1),
		       sizes = reader_uint(&edits, 1);
		const u8 *bytes = reader_take(&edits, sizes % 16);

		g_string_erase(payload, (gssize)at, (gssize)MIN(sizes / 16, payload->len - at));
		if (bytes)
			g_string_insert_len(payload, (gssize)at, (const char *)bytes,
					    (gssize)(sizes % 16));
	}
	for (u32 i = 0; i <= REPORTS; i++) {
		chunk_write(writer, payloads[i], out);
		g_string_free(payloads[i], TRUE);
	}
	chunk_writer_close(writer);
}

static void write_formats(const GPtrArray *series, size_t variety)
{
	output_fn *const texts[] = {output_text, output_json, output_folded, output_metrics};
	const struct comparison comparison = {
		{"a", "b"}, {series->pdata[0], series_latest(series)}, 0};
	const struct view_options options = {
		ALL_LAYERS,
		10,
		variety % GROUPING_COUNT,
		variety % SORT_ORDER_COUNT,
		.peak = variety % 7 == 0,
		.show_allocs = true,
		.verbose = variety % 11 == 0,
		.colour = variety % 2,
		.columns = variety % 2 * 40,
		.lines = variety % 4 == 1 ? 24 : 0,
	};
	g_autoptr(GString) out = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		texts[i](out, series, &options);
	diff_text(out, &comparison, &options);
	diff_json(out, &comparison, &options);
	g_assert_true(g_utf8_validate(out->str, (gssize)out->len, NULL));
	g_assert_true(options.colour || !strchr(out->str, '\033'));
	output_pprof(out, series, &options);
	output_html(out, series, &options);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	g_autoptr(GString) content = g_string_new_len((const char *)data, (gssize)size);

	if (g_str_has_prefix(content->str, "edit"))
		pack_edited(reader_of(data + 4, size - 4), g_string_truncate(content, 0));

	struct memory_file file = memory_file_of(content->str, content->len);
	struct catalog *catalog = catalog_open();
	struct recording *recording = NULL;
	struct rejudge *rejudge = NULL;
	GPtrArray *series = series_new();

	if (!recording_open(file.path, catalog, &recording) && size % 2)
		rejudge_open(recording, file.path, &rejudge);
	for (u32 i = 0; recording && i < recording_stamps(recording)->len; i++) {
		g_autoptr(Snapshot) snapshot = recording_read(recording, i);

		if (snapshot && rejudge)
			rejudge_apply(rejudge, snapshot);
		if (snapshot)
			series_add(series, snapshot);
	}
	if (series->len)
		write_formats(series, size);
	g_ptr_array_unref(series);
	rejudge_close(rejudge);
	recording_close(recording);
	catalog_close(catalog);
	close(file.fd);
	return 0;
}
