/*
 * The search in one process. A scan finds the containers that are longer than in the scan before;
 * polls then read only those lengths, and tell steady growth from coming and going.
 */
#pragma once

#include "model/snapshot.h"
#include "runtime/cpython/scan.h"

#define MAX_HOLDERS_PER_PROCESS 5

struct holder_search;

/* The finding at the time of a scan or a poll. */
struct search_moment {
	double time_s;
	s64 bytes;
	bool is_leak; /* else it is fragmentation, which the smallest of items can cause */
};

struct holder_results {
	u32 count;
	struct holder holders[MAX_HOLDERS_PER_PROCESS]; /* likeliest first; `pid` is not set */
	GStringChunk *strings;
	double fruitless_s; /* how long it has looked, once that is enough to say "none"; else 0 */
	bool partial;       /* the last scan stopped at a limit */
	bool saw_light;     /* a container grows, but its items are too small to be the cause */
};

struct holder_search *holder_search_open(void);
void holder_search_close(struct holder_search *search);

/* Takes in a scan of `heap`. */
void holder_search_compare(struct holder_search *search, struct python_heap *heap,
			   const struct python_scan *scan, struct search_moment now);
void holder_search_poll(struct holder_search *search, struct python_heap *heap,
			struct search_moment now);

struct holder_results *holder_search_results(const struct holder_search *search);
void holder_results_free(struct holder_results *results);
