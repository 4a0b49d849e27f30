/*
 * Finds the source lines that allocate a process's growing memory (struct rise). The growth is
 * divided among *pools*, one for each kind of memory, and each pool among the lines of one layer,
 * so no byte is counted twice. Brief tracing periods see only a part of the memory, so they decide
 * only each line's fraction, never the total.
 */
#pragma once

#include "diagnose/growing_totals.h"

struct line_share {
	const struct group *line; /* NULL if the probes saw none */
	double fraction;          /* this line's part of the growth in live memory */
	enum layer layer;         /* the layer that counts its bytes */
	enum memory_kind memory;
	/* The line that first touched most of the new pages of this kind of memory; or NULL. */
	const struct group *first_touch;
	bool is_counted; /* the line's own blocks are confirmed to grow */
};

/* The layers of a process's own memory, starting with the one nearest to the program's request. */
static const enum layer nearest_first[] = {LAYER_TENSOR, LAYER_PINNED, LAYER_GPU,
					   LAYER_HEAP,   LAYER_MMAP,   LAYER_PAGES};

/* Returns the bytes per second that a line adds to `rise`, as its own layer counts them. */
typedef double line_rater(const struct groups *groups, const struct rise *rise,
			  const struct group *line);
/* The rater for a total that is still growing. */
line_rater line_growth_rate;

/*
 * Divides the growth `rise` among source lines. Returns a new array of struct line_share, the
 * largest first. Their fractions sum to 1.
 */
GArray *lines_divide(const struct groups *groups, const struct rise *rise, line_rater *rate_of);
/*
 * Returns the stack that gained most during the growth `rise`, among those summed in `line` (a line
 * or a layer's total). NULL gives NULL.
 */
const struct stack *line_stack(const struct rise *rise, const struct group *line);
/* A group's growth in bytes per second, if it grew for as long as the total `rise` did; else 0. */
double group_steady_rate(const struct groups *groups, const struct rise *rise,
			 const struct group *group);
