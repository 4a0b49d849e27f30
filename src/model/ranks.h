/* The ranks of the jobs in a snapshot, and sets of their numbers. */
#pragma once

#include "model/snapshot.h"

#define MAX_RANK (1 << 20)

enum memory_place {
	ON_HOST,
	ON_GPUS,
	MEMORY_PLACE_COUNT,
};

struct rank {
	const struct process *process; /* the rank's main process */
	s64 bytes[MEMORY_PLACE_COUNT]; /* of the main process and its descendants */
};

/* A new array of struct rank, by job and then by number. */
GArray *ranks_list(const struct snapshot *snapshot);
/* How many consecutive entries of `ranks`, from `first` on, belong to the same job. */
u32 ranks_in_job(const GArray *ranks, u32 first);
/* Loops over the jobs in an array from ranks_list(), setting `first` and `count` for each. */
#define for_each_job(first, count, ranks)                                                          \
	for (u32 first = 0, count; (count = ranks_in_job(ranks, first)); first += count)
/* The median size. For an even number of ranks, it is the lower of the two middle values. */
s64 ranks_median_bytes(const struct rank *ranks, u32 count, enum memory_place place);

/* Whether a process is a rank or the child of one. */
static inline bool process_has_rank(const struct process *process)
{
	return process && process->job && process->rank >= 0 && process->world_size != 1;
}

/* Whether a finding is about that process, or lists its rank. */
bool finding_applies_to(const struct finding *finding, const struct process *process);

/* Parses a set of ranks, such as "0-3,7", into a new array of s32. Accepts NULL. */
GArray *rank_set_parse(const char *text);
/* Sorts the numbers and formats them as a set. The caller frees the result. */
char *rank_set_format(GArray *numbers);
