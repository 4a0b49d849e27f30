/*
 * Finds which of a process's memory grows. The memory is divided into *accounts*, one for each
 * *place* (see enum place), and no byte is in two. A *rise* is an account whose minimum over time
 * (its floor) goes up. Every finding of growth in a process is a part of one rise.
 */
#pragma once

#include "diagnose/allocation_groups.h"

enum place {
	PLACE_HOST,      /* resident memory */
	PLACE_UNTOUCHED, /* blocks and mappings that take address space, and few pages */
	PLACE_TENSORS,   /* on one GPU, by the framework's own count */
	PLACE_DRIVER,    /* on one GPU, outside the framework */
};

struct rise {
	struct subject *subject;
	enum place place;
	s32 device;
	struct climb climb;
	double bytes_per_s, bytes;
	double since_s; /* when the growth was confirmed */
};

static inline bool rise_is_on_device(const struct rise *rise)
{
	return rise->place >= PLACE_TENSORS;
}

/* Returns a new array with an empty struct rise for each account of the process. */
GArray *rises_list_places(struct subject *subject);
/*
 * Returns a new array with a struct rise for each growing total of the process. It also sets
 * `leak_since_s` in the process's groups.
 */
GArray *rises_find(const struct groups *groups, struct subject *subject);
/* Whether a group's bytes are a part of the total that grows in `rise`. */
bool rise_has_group(const struct rise *rise, const struct group *group);
/*
 * A line's confirmed growth in bytes per second: its own, or else the sum over its stacks; 0 if
 * there is none.
 */
double line_confirmed_rate(const struct group *line);
