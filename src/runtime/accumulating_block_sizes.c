/* Finds the block sizes that are growing in number, by comparing two lists of a GPU's blocks. */
#include "runtime/accumulating_block_sizes.h"

#include "bpf/abi.h"

/*
 * A comparison counts only if the growth it finds is within this factor of the growth of the memory
 * kept between steps.
 */
#define GAIN_TOLERANCE 2.0
/* A gain of a single block may be chance. */
#define LEAST_GAINED_BLOCKS 2
/* A size class with less than this fraction of the growth is not worth capturing stacks for. */
#define LEAST_CLASS_SHARE (1.0 / 32)
#define SIZE_CLASSES 64

struct size_count {
	u64 size_bytes;
	s64 count;
};

void growing_sizes_clear(struct growing_sizes *growing_sizes)
{
	table_clear(&growing_sizes->counts);
	*growing_sizes = (struct growing_sizes){0};
}

static struct table count_sizes(const GArray *sizes)
{
	struct table counts = TABLE_OF(struct size_count);

	array_for_each(const u64, size_bytes, sizes)
		((struct size_count *)table_put(&counts, MAX(*size_bytes, 1), NULL))->count++;
	return counts;
}

/*
 * An allocator hands out a slightly larger block instead of splitting it, so the size of one
 * tensor's block varies from step to step. Within a size class, such gains and losses cancel.
 */
static void compare(struct growing_sizes *growing_sizes, const struct table *counts,
		    double expected_bytes)
{
	double by_class[SIZE_CLASSES] = {0}, gained_bytes = 0, most_bytes = 0;
	struct pile pile = {0};

	table_for_each(const struct size_count, before, &growing_sizes->counts)
		by_class[size_class(before->size_bytes)] -=
			(double)before->count * (double)before->size_bytes;
	table_for_each(const struct size_count, now, counts)
		by_class[size_class(now->size_bytes)] +=
			(double)now->count * (double)now->size_bytes;
	for (int i = 0; i < SIZE_CLASSES; i++)
		gained_bytes += MAX(by_class[i], 0);
	if (gained_bytes < expected_bytes / GAIN_TOLERANCE ||
	    gained_bytes > expected_bytes * GAIN_TOLERANCE)
		return;
	for (int i = 0; i < SIZE_CLASSES; i++)
		pile.classes |= (u64)(by_class[i] >= gained_bytes * LEAST_CLASS_SHARE) << i;
	table_for_each(const struct size_count, now, counts) {
		const struct size_count *before =
			table_find(&growing_sizes->counts, now->size_bytes);
		s64 blocks = now->count - (before ? before->count : 0);
		double bytes = MIN((double)blocks * (double)now->size_bytes,
				   by_class[size_class(now->size_bytes)]);

		if (blocks < LEAST_GAINED_BLOCKS || bytes <= most_bytes)
			continue;
		most_bytes = bytes;
		pile.block_bytes = (s64)now->size_bytes;
		pile.share = bytes / gained_bytes;
	}
	if (pile.block_bytes)
		growing_sizes->found = pile;
}

void growing_sizes_add(struct growing_sizes *growing_sizes, double now_s,
		       const struct cache_listing *listing, double rise_bytes_per_s)
{
	struct table counts = count_sizes(listing->sizes);
	double elapsed_s = now_s - growing_sizes->base_s;

	/*
	 * Memory is growing, so a later listing with fewer bytes is nearer to a step's minimum, and
	 * is a better base for comparison.
	 */
	if (growing_sizes->base_s == 0 || listing->allocated_bytes < growing_sizes->base_bytes) {
		table_clear(&growing_sizes->counts);
		growing_sizes->counts = counts;
		growing_sizes->base_bytes = listing->allocated_bytes;
		growing_sizes->base_s = now_s;
		return;
	}
	if (elapsed_s > 0)
		compare(growing_sizes, &counts, rise_bytes_per_s * elapsed_s);
	table_clear(&counts);
}
