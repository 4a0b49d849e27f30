/*
 * Searches one process for the Python containers that hold its growing memory (holders). A scan
 * finds the containers that are longer than in the previous scan. Polls then read only those
 * lengths, to tell steady growth from fluctuation.
 */
#pragma once

#include "model/snapshot.h"
#include "runtime/cpython/find_containers.h"

#define MAX_HOLDERS_PER_PROCESS 5

struct holder_search;

/* The size of the growing memory at the time of a scan or a poll. */
struct search_moment {
	double time_s;
	s64 bytes;
	bool is_leak; /* false for fragmentation, which even tiny items can cause */
};

struct holder_results {
	u32 count;
	struct holder holders[MAX_HOLDERS_PER_PROCESS]; /* likeliest first; `pid` is not set */
	GStringChunk *strings;
	/* Seconds searched, if the search has ruled out every container; else 0. */
	double fruitless_s;
	bool partial;   /* the last scan stopped at a limit */
	bool saw_light; /* a container grows, but its items are too small to be the cause */
};

struct holder_search *holder_search_open(void);
void holder_search_close(struct holder_search *search);

/* Compares a scan of `heap` with the previous one, and updates the candidates. */
void holder_search_compare(struct holder_search *search, struct python_heap *heap,
			   const struct python_scan *scan, struct search_moment now);
void holder_search_poll(struct holder_search *search, struct python_heap *heap,
			struct search_moment now);

struct holder_results *holder_search_results(const struct holder_search *search);
void holder_results_free(struct holder_results *results);
