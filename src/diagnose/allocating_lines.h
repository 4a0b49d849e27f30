/*
 * Where a rise is allocated. It is divided among *pools*, the kinds of memory that its pages are,
 * and each pool among the lines of one layer. So no byte is counted twice, and a window gives no
 * size.
 */
#pragma once

#include "diagnose/rises.h"

struct line_share {
	const struct group *line; /* NULL if the probes saw none */
	double fraction;          /* of the rise in live memory */
	enum layer layer;         /* that counts its bytes */
	enum memory_kind memory;
	const struct group *first_touch; /* the line of most of its pool's pages; or NULL */
	bool is_counted;                 /* its blocks have a verdict of their own */
};

/* A new array of struct line_share, the largest first. Their fractions sum to 1. */
GArray *lines_divide(const struct groups *groups, const struct rise *rise);
/* The stack of a line or a total that has gained most during the rise. NULL gives NULL. */
const struct stack *line_stack(const struct rise *rise, const struct group *line);
/* What a group has gained a second, if it gained all through the rise; else 0. */
double group_steady_rate(const struct groups *groups, const struct rise *rise,
			 const struct group *group);
