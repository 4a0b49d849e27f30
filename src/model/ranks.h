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
	const struct process *process; /* its main one */
	s64 bytes[MEMORY_PLACE_COUNT]; /* of that and of its children */
};

/* A new array of struct rank, by job and then by number. */
GArray *ranks_list(const struct snapshot *snapshot);
/* How many of those, from `first` on, are of one job. */
u32 ranks_in_job(const GArray *ranks, u32 first);
/* Runs with `first` and `count` for each job of such an array. */
#define for_each_job(first, count, ranks)                                                          \
	for (u32 first = 0, count; (count = ranks_in_job(ranks, first)); first += count)
/* Of an even number of ranks, the lower of the two in the middle. */
s64 ranks_median_bytes(const struct rank *ranks, u32 count, enum memory_place place);

/* Whether a process is a rank or the child of one. */
static inline bool process_has_rank(const struct process *process)
{
	return process && process->job && process->rank >= 0 && process->world_size != 1;
}

/* Whether a finding is about that process, or lists its rank. */
bool finding_applies_to(const struct finding *finding, const struct process *process);

/* A set is kept as text, such as "0-3,7". This gives a new array of s32, and takes NULL too. */
GArray *rank_set_parse(const char *text);
/* Sorts the numbers, and returns their text, to be freed. */
char *rank_set_format(GArray *numbers);
