/* Helpers shared by the formats that other programs read: pprof, folded, metrics and HTML. */
#pragma once

#include "model/filter_and_sort.h"

/*
 * Like view_rows(), but returns the memory of every stack regardless of --top, --older and --by, so
 * that the results add up to the totals.
 */
GArray *export_rows(const struct snapshot *snapshot, const struct view_options *options);

/* Returns a mask with LAYER_BIT set for each layer that is both tracked and asked for. */
static inline u32 export_layers(const struct snapshot *snapshot, const struct view_options *options)
{
	return snapshot->layers & options->layers;
}

/*
 * Returns the layer for formats that show only one: that of the first finding with a stack, or else
 * the most informative layer that holds memory.
 */
enum layer export_main_layer(const struct snapshot *snapshot, const struct view_options *options);

/* A new array of the snapshot's cgroups: those that will reach a limit soonest, then the largest.
 */
GPtrArray *export_cgroups(const struct snapshot *snapshot);

/* One part of a memory total. The parts do not overlap. */
struct export_part {
	const char *name;
	s64 bytes;
};

#define ACCOUNT_PART_COUNT 7
#define GPU_PART_COUNT 4

void export_account_parts(const struct account *account, struct export_part *parts);
void export_gpu_parts(const struct gpu_account *account, struct export_part *parts);

/* These return new, printable strings. A NULL name gives an empty one. */
char *export_printable(const char *raw);
/* The function, or "module+0x1234" where it has no name. */
char *export_function(const struct frame *frame);
/* Returns "function (file:line)", or the function alone. */
char *export_site(const struct frame *frame);

#define NO_STACK_NAME "[no stack]"
#define TRUNCATED_NAME "[truncated]"

/* Returns the pid with the most memory in the snapshot's GPU segments, or 0. */
pid_t export_segments_pid(const struct snapshot *snapshot);
/*
 * Returns a segment's blocks. Call it for each segment in order, with `*next` starting at 0. Older
 * recordings have no blocks.
 */
const struct segment_block *export_blocks_of(const struct snapshot *snapshot,
					     const struct gpu_segment *segment, u32 *next,
					     u32 *count);
