/* A view filters, groups and sorts a snapshot's rows, the same way for every output. */
#pragma once

#include "model/snapshot.h"

enum grouping {
	BY_STACK,
	BY_LINE,
	BY_FUNCTION,
	BY_PROCESS,
	BY_CGROUP,
	BY_USER_FRAMES, /* stacks with the same user frames; not offered by --by */
};

enum sort_order {
	SORT_SIZE,
	SORT_COUNT,
	SORT_GROWTH,
};

#define NARROWEST_COLUMNS 40

struct view_options {
	u32 layers; /* LAYER_BIT of each one to show */
	u32 top;    /* rows per layer; 0 for all */
	enum grouping by;
	enum sort_order sort;
	bool peak;       /* what was held at the high-water mark, in place of what is held now */
	bool keep_young; /* ignore --older */
	bool show_allocs;
	bool verbose;
	bool whole_run; /* text also lists the findings that were over before the last report */
	bool folds;    /* for a pipe: sum the stacks of one source line, and leave out small sums */
	bool is_short; /* show the answer and one ranking, without layers or accuracy */
	bool shows_every_census;
	double refresh_s; /* for a page that is served: the time between two reports; else 0 */
	bool has_ended;   /* for a served page: this report is the last */
	bool colour;
	u32 columns; /* 0 in a pipe */
	u32 lines;   /* the number of lines that text should fit in; 0 for no limit */
};

/*
 * Returns a new array of non-empty struct row, sorted by layer and then by the sort order. A merged
 * row has the stack and the pid of its largest member, and sums of the other fields. A row whose
 * pid is UNKNOWN represents stacks that saved JSON left out: it counts in totals, but is never
 * listed.
 */
GArray *view_rows(const struct snapshot *snapshot, const struct view_options *options);

struct total {
	s64 bytes, count;
};

/* Sums every row of the layer, including bytes younger than --older. */
struct total view_total(const struct snapshot *snapshot, enum layer layer,
			const struct view_options *options);

/* A row of a view, with what is needed to find its members again. */
struct view_group {
	struct row row;
	u64 key; /* identifies the group in all snapshots that share a catalog of stacks; never 0 */
	u32 members;  /* rows merged into this one */
	bool one_pid; /* all merged rows belong to `row.pid` */
};

/* Like view_rows(), but of struct view_group. */
GArray *view_groups(const struct snapshot *snapshot, const struct view_options *options);
/* The key of a row's group. `cgroup_key` is any number that identifies the row's cgroup. */
u64 view_key(const struct row *row, enum grouping by, u64 cgroup_key);
/* A new array with the key of the group that each row of the snapshot belongs to. */
u64 *view_keys(const struct snapshot *snapshot, enum grouping by);

/* A new array of struct block whose `row` indexes `groups`: by group, the largest first. */
GArray *view_blocks(const struct snapshot *snapshot, const GArray *groups, enum grouping by);

/* Adds the measures of `row` to `sum`. */
void view_merge_row(struct row *sum, const struct row *row);

/* A saturating sum that cannot overflow, because sizes from a file are untrusted. */
static inline s64 view_add(s64 a, s64 b)
{
	return CLAMP(a + b, -(1LL << 60), 1LL << 60);
}

#define GROUPING_COUNT (BY_CGROUP + 1)
#define SORT_ORDER_COUNT (SORT_GROWTH + 1)
extern const char *const grouping_names[GROUPING_COUNT];
extern const char *const sort_order_names[SORT_ORDER_COUNT];
