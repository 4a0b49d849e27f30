/* Whatever a target calls things, each exported format keeps its structure. */
#include "../unit/named_report.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static size_t count_in(output_fn *output, const struct snapshot *snapshot, const char *separator)
{
	g_autoptr(GString) out = render(output, snapshot, ALL_LAYERS);

	g_assert(output == output_pprof || g_utf8_validate(out->str, out->len, NULL));
	return occurrences(out->str, separator);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	g_autofree char *name = g_strdup_printf("%.*s", (int)size, size ? (const char *)data : "");
	struct catalog *catalog = catalog_open();
	g_autoptr(Snapshot) plain = named_report(catalog, "plain", MIB);
	g_autoptr(Snapshot) named = named_report(catalog, name, MIB);

	g_assert(count_in(output_folded, named, "\n") == 1);
	g_assert(count_in(output_folded, named, ";") == 3);
	g_assert(count_in(output_metrics, named, "\n") == count_in(output_metrics, plain, "\n"));
	g_assert(count_in(output_html, named, "<") == count_in(output_html, plain, "<"));
	g_assert(count_in(output_pprof, named, "\x1f\x8b") >= 1);
	catalog_close(catalog);
	return 0;
}
