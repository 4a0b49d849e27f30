/* Looks up a process's holders in a sample, and the lines that allocate their memory. */
#pragma once

#include "model/snapshot.h"

/*
 * The holder's growth in bytes per second, on the host or on GPUs; 0 until a census has measured
 * it.
 */
double holder_rate(const struct holder *holder, bool on_device);
/*
 * Of the holders that a census has measured, the one that grows fastest, leaving out those marked
 * `is_tentative`; or NULL.
 */
const struct holder *holder_fastest(const struct snapshot *sample, pid_t pid, bool on_device);
/*
 * For memory that a census cannot measure, returns the container whose length tracks the growth; or
 * NULL.
 */
const struct holder *holder_by_correlation(const struct snapshot *sample, pid_t pid);

/* The blocks of one layer that were allocated at the line of `stack`. */
struct line_place {
	pid_t pid;
	const struct stack *stack;
	enum layer layer;
	bool on_device;
};

/* The owner that has most of the recent blocks allocated at `place`; or NULL. */
const struct owner_line *line_owner(const struct snapshot *sample, struct line_place place);
/* Like line_owner(), but NULL unless that owner has twice as much as all others together. */
const struct owner_line *line_main_owner(const struct snapshot *sample, struct line_place place);

/* Sets the holder in the finding of an OOM kill or of a failed GPU allocation. */
void incident_match_holder(const struct snapshot *sample, struct finding *finding);
/* Sorts the sample's holders so that those named in findings come first. */
void holders_sort(struct snapshot *sample);

/* Numbers lie in CPython's own pools, so they keep none of malloc's pages resident. */
bool holder_has_only_numbers(const struct holder *holder);
