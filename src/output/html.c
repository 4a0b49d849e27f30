/*
 * The HTML report: one self-contained file with the sources in page/ and the data that their script
 * draws.
 */
#include "output/diff_output.h"
#include "output/output.h"
#include "output/page_data.h"

#define SHA256_BYTES 32

static const char page_html[] = {
#include <page_html.inc>
	0};
static const char page_css[] = {
#include <page_css.inc>
	0};
static const char page_js[] = {
#include <page_js.inc>
	0};

/* The page's Content Security Policy allows only its own script and style, by their hashes. */
static void append_hash(GString *out, const char *text)
{
	g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
	u8 digest[SHA256_BYTES];
	gsize size_bytes = sizeof(digest);

	g_checksum_update(checksum, (const u8 *)text, -1);
	g_checksum_get_digest(checksum, digest, &size_bytes);

	g_autofree char *encoded = g_base64_encode(digest, size_bytes);

	g_string_append_printf(out, "sha256-%s", encoded);
}

/* Escapes "<", so that nothing in the data can close its HTML element or open a comment. */
static void append_data(GString *out, json_object *data)
{
	const char *text = json_object_to_json_string_ext(data, JSON_C_TO_STRING_NOSLASHESCAPE);

	for (; text && *text; text++) {
		if (*text == '<')
			g_string_append(out, "\\u003c");
		else
			g_string_append_c(out, *text);
	}
}

/* Appends the HTML page with `data` embedded, and frees `data`. */
static void append_page(GString *out, json_object *data)
{
	g_auto(GStrv) pieces = g_strsplit(page_html, "@@", -1);

	for (char **piece = pieces; *piece; piece++) {
		if (g_str_equal(*piece, "STYLE"))
			g_string_append(out, page_css);
		else if (g_str_equal(*piece, "SCRIPT"))
			g_string_append(out, page_js);
		else if (g_str_equal(*piece, "STYLE_HASH"))
			append_hash(out, page_css);
		else if (g_str_equal(*piece, "SCRIPT_HASH"))
			append_hash(out, page_js);
		else if (g_str_equal(*piece, "DATA"))
			append_data(out, data);
		else
			g_string_append(out, *piece);
	}
	json_object_put(data);
}

void output_html(GString *out, const GPtrArray *series, const struct view_options *options)
{
	append_page(out, page_data_new(series, NULL, options));
}

void output_page_data(GString *out, const GPtrArray *series, const struct view_options *options)
{
	json_object *data = page_data_new(series, NULL, options);

	append_data(out, data);
	json_object_put(data);
}

void diff_html(GString *out, const struct comparison *comparison,
	       const struct view_options *options)
{
	g_autoptr(GPtrArray) series = series_new();

	series_add(series, comparison->snapshots[NEW]);
	append_page(out, page_data_new(series, comparison, options));
}
