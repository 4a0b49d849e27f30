/* The formats. Each appends the latest report of a series, which must not be empty, to `out`. */
#pragma once

#include "model/report_series.h"
#include "model/view.h"

typedef void output_fn(GString *out, const GPtrArray *series, const struct view_options *options);

output_fn output_text;
output_fn output_json;
output_fn output_html;
output_fn output_pprof;
output_fn output_folded;
output_fn output_bcc;
output_fn output_torch_snapshot;
output_fn output_metrics;
/* What a served page asks for, to bring itself up to date. */
output_fn output_page_data;
