/* The output formats of the `diff` command. Each appends to `out`. */
#pragma once

#include "model/comparison.h"

void diff_text(GString *out, const struct comparison *comparison,
	       const struct view_options *options);
void diff_json(GString *out, const struct comparison *comparison,
	       const struct view_options *options);

void diff_html(GString *out, const struct comparison *comparison,
	       const struct view_options *options);

static inline const char *side_name(enum side side)
{
	return side == OLD ? "old" : "new";
}
