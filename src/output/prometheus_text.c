/* Collects samples by metric, and writes them in Prometheus' text format. */
#include "output/prometheus_text.h"

#include <math.h>

#include "output/export.h"

#define PREFIX "memleak_gpu_"
#define MAX_LABEL_CHARACTERS 240

struct exposition {
	const struct metric *metrics;
	size_t count;
	GTree *series[]; /* for each metric: from labels to a double */
};

static int compare_labels(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	return strcmp(a, b);
}

struct exposition *exposition_open(const struct metric *metrics, size_t count)
{
	struct exposition *exposition = g_malloc(sizeof(*exposition) + count * sizeof(GTree *));

	exposition->metrics = metrics;
	exposition->count = count;
	for (size_t i = 0; i < count; i++)
		exposition->series[i] = g_tree_new_full(compare_labels, NULL, g_free, g_free);
	return exposition;
}

void exposition_add(struct exposition *exposition, size_t metric, const char *labels, double value)
{
	GTree *series = exposition->series[metric];
	enum merge merge = exposition->metrics[metric].merge;
	const char *key = labels ? labels : "";
	double *known = g_tree_lookup(series, key);

	if (!isfinite(value))
		return;
	if (!known)
		g_tree_insert(series, g_strdup(key), g_memdup2(&value, sizeof(value)));
	else if (merge == MERGE_SUM)
		*known += value;
	else
		*known = merge == MERGE_MIN ? MIN(*known, value) : MAX(*known, value);
}

static void append_metric(GString *out, const struct metric *metric, GTree *series)
{
	g_string_append_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n",
			       metric->name, metric->help, metric->name,
			       g_str_has_suffix(metric->name, "_total") ? "counter" : "gauge");
	for (GTreeNode *node = g_tree_node_first(series); node; node = g_tree_node_next(node)) {
		const char *labels = g_tree_node_key(node);
		const double *value = g_tree_node_value(node);
		char number[G_ASCII_DTOSTR_BUF_SIZE];

		g_string_append_printf(out, PREFIX "%s", metric->name);
		if (*labels)
			g_string_append_printf(out, "{%s}", labels);
		g_string_append_printf(out, " %s\n",
				       g_ascii_formatd(number, sizeof(number), "%.15g", *value));
	}
}

void exposition_close(struct exposition *exposition, GString *out)
{
	for (size_t i = 0; i < exposition->count; i++) {
		append_metric(out, &exposition->metrics[i], exposition->series[i]);
		g_tree_destroy(exposition->series[i]);
	}
	g_free(exposition);
}

static void append_escaped(GString *out, const char *start, const char *end)
{
	for (const char *at = start; at < end; at++) {
		if (*at == '"' || *at == '\\')
			g_string_append_c(out, '\\');
		g_string_append_c(out, *at);
	}
}

/* A long value is shortened in the middle, since paths and call sites differ at their ends. */
static void append_value(GString *out, const char *raw)
{
	g_autofree char *text = export_printable(raw);
	const char *rest = text;
	long length = g_utf8_strlen(text, -1), half = MAX_LABEL_CHARACTERS / 2;

	if (length > MAX_LABEL_CHARACTERS) {
		append_escaped(out, text, g_utf8_offset_to_pointer(text, half - 1));
		g_string_append(out, "…");
		rest = g_utf8_offset_to_pointer(text, length - half);
	}
	append_escaped(out, rest, rest + strlen(rest));
}

char *labels_new(const char *name, ...)
{
	GString *labels = g_string_new(NULL);
	va_list args;

	va_start(args, name);
	for (; name; name = va_arg(args, const char *)) {
		const char *value = va_arg(args, const char *);

		if (!value || !*value)
			continue;
		g_string_append_printf(labels, "%s%s=\"", labels->len ? "," : "", name);
		append_value(labels, value);
		g_string_append_c(labels, '"');
	}
	va_end(args);
	return g_string_free(labels, FALSE);
}
