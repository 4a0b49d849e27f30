/* Filtering, grouping and ranking a snapshot's rows, the same way for every output. */
#pragma once

#include "model/snapshot.h"

enum grouping {
	BY_STACK,
	BY_LINE,
	BY_FUNCTION,
	BY_PROCESS,
	BY_CGROUP,
};

enum sort_order {
	SORT_SIZE,
	SORT_COUNT,
	SORT_GROWTH,
};

struct view_options {
	u32 layers; /* LAYER_BIT of each one to show */
	u32 top;    /* rows per layer; 0 for all */
	enum grouping by;
	enum sort_order sort;
	bool peak;       /* what was held at the high-water mark, in place of what is held now */
	bool keep_young; /* ignore --older */
	bool show_allocs;
	bool verbose;
	bool colour;
	u32 columns; /* 0 in a pipe */
};

/*
 * A new array of struct row, by layer and then by rank, none of them empty. A merged row has
 * the stack and the pid of its largest member, and sums of the rest.
 */
GArray *view_rows(const struct snapshot *snapshot, const struct view_options *options);

struct total {
	s64 bytes, count;
};

/* Over every row of the layer, young ones included. */
struct total view_total(const struct snapshot *snapshot, enum layer layer,
			const struct view_options *options);
