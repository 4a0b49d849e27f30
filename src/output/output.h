/*
 * The output formats. Each takes a non-empty array of reports, oldest first, and appends the latest
 * to `out`.
 */
#pragma once

#include "model/filter_and_sort.h"
#include "model/report_history.h"

typedef void output_fn(GString *out, const GPtrArray *series, const struct view_options *options);

output_fn output_text;
output_fn output_json;
output_fn output_html;
output_fn output_pprof;
output_fn output_folded;
output_fn output_bcc;
output_fn output_torch_snapshot;
output_fn output_metrics;
/* The data that a served HTML page fetches to refresh itself. */
output_fn output_page_data;
