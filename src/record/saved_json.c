/* Finds the reports in a file of saved --json output. */
#include "record/file_format_interface.h"
#include "record/snapshot_from_json.h"

/* json-c takes about ten times a text's size in memory. */
#define MOST_REPORT_BYTES (256 * MIB)
#define OPENING "{\"schema\":"
#define OWN_START OPENING "1,\"time\":\""
#define AFTER_STAMP ",\"by_container\":"

struct saved_json {
	gzFile file;
	struct catalog *catalog;
	GString *text; /* of one object */
};

static void *saved_json_open(const struct source_options *options)
{
	struct saved_json *saved = g_new(struct saved_json, 1);

	*saved = (struct saved_json){options->file, options->catalog, g_string_new(NULL)};
	return saved;
}

static void saved_json_close(void *source)
{
	struct saved_json *saved = source;

	g_string_free(saved->text, TRUE);
	g_free(saved);
}

static bool is_line_end(int character)
{
	return character == '\n' || character == '\r';
}

/*
 * Finds objects by their braces, not by lines: jq may have indented them, and a watched command
 * prints to the same stdout. A brace at the start of a line, or the text OPENING, always starts a
 * new object.
 */
static int read_object(gzFile file, GString *text)
{
	bool in_string = false, escaped = false;
	int character, previous = 0, depth = 0;

	while ((character = gzgetc(file)) != '{')
		if (character < 0)
			return -ENOENT;
	for (g_string_truncate(text, 0); character >= 0; character = gzgetc(file)) {
		if ((character == '{' && is_line_end(previous)) ||
		    (in_string && is_line_end(character))) {
			gzungetc(character, file);
			return -EAGAIN;
		}
		if (text->len == MOST_REPORT_BYTES)
			return -E2BIG;
		g_string_append_c(text, (char)character);
		in_string ^= character == '"' && !escaped;
		escaped = in_string && character == '\\' && !escaped;
		depth += in_string ? 0 : (character == '{') - (character == '}');
		if (character == ':' && text->len > strlen(OPENING) &&
		    g_str_equal(text->str + text->len - strlen(OPENING), OPENING)) {
			g_string_assign(text, OPENING);
			in_string = false;
			depth = 1;
		}
		if (!depth)
			return 0;
		previous = character;
	}
	return -ENODATA;
}

static int saved_json_next(void *source, struct stamp *stamp)
{
	struct saved_json *saved = source;
	int error = read_object(saved->file, saved->text);
	const char *text = saved->text->str;

	if (error)
		return error;

	/*
	 * Most reports of a long file are skipped, so parse only a report's start, which has its
	 * time.
	 */
	const char *end =
		g_str_has_prefix(text, OWN_START) ? g_strstr_len(text, 128, AFTER_STAMP) : NULL;
	g_autofree char *head = end ? g_strdup_printf("%.*s}", (int)(end - text), text) : NULL;
	json_object *report = json_tokener_parse(head ?: text);
	json_object *totals = NULL;

	json_object_object_get_ex(report, "totals", &totals);
	error = stamp_from_json(report, stamp);
	if (!error && !head && !json_object_is_type(totals, json_type_array))
		error = -EAGAIN;
	json_object_put(report);
	return error;
}

static struct snapshot *saved_json_snapshot(void *source, bool is_outline G_GNUC_UNUSED)
{
	struct saved_json *saved = source;
	json_object *report = json_tokener_parse(saved->text->str);
	struct snapshot *snapshot = snapshot_from_json(report, saved->catalog);

	json_object_put(report);
	return snapshot;
}

const struct source_kind saved_json_source = {saved_json_open, saved_json_next, saved_json_snapshot,
					      saved_json_close};
