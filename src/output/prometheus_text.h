/*
 * Writes Prometheus' text format. It escapes labels, groups samples by metric, and never writes the
 * same series twice.
 */
#pragma once

#include "base/base.h"

/* How two values with the same labels are combined. */
enum merge {
	MERGE_SUM,
	MERGE_MIN,
	MERGE_MAX,
};

struct metric {
	const char *name; /* without the prefix; a counter if it ends in "_total" */
	const char *help;
	enum merge merge;
};

struct exposition;

/* Each of the metrics is described in the output, whether it gets a value or not. */
struct exposition *exposition_open(const struct metric *metrics, size_t count);
/* `labels` come from labels_new(), or are NULL. */
void exposition_add(struct exposition *exposition, size_t metric, const char *labels, double value);
/* Appends the text of all metrics to `out`, and frees `exposition`. */
void exposition_close(struct exposition *exposition, GString *out);

/*
 * Builds a label list from pairs of a name and a raw value, ending with NULL. Long values are
 * shortened, and NULL values are left out.
 */
char *labels_new(const char *name, ...) G_GNUC_NULL_TERMINATED;
