/* Sums the sampled kernel blocks by process and stack, into the rows of the `kernel` layer. */
#pragma once

#include "bpf/kernel_memory_abi.h"
#include "collect/watched_set.h"

struct kernel_rows;

/* Returns NULL if the kernel hides the addresses of its functions from us. */
struct kernel_rows *kernel_rows_open(struct members *members);
void kernel_rows_close(struct kernel_rows *rows);

void kernel_rows_add_stack(struct kernel_rows *rows, const struct kernel_stack_event *event);
/* Replaces the live sums by those of `blocks`, an array of struct kernel_block. */
void kernel_rows_count(struct kernel_rows *rows, const GArray *blocks, u64 older_ns);
/*
 * Ends a window that recorded for `recorded_s`. Its live blocks are added to the *survivors* of
 * earlier windows, and from now on the rows show those.
 */
void kernel_rows_end_window(struct kernel_rows *rows, double recorded_s);
/* From now on the rows show the live blocks again. */
void kernel_rows_forget_windows(struct kernel_rows *rows);

/* Adds the rows to a sample that has its processes, and sets their state of this layer. */
void kernel_rows_describe(struct kernel_rows *rows, struct snapshot *sample);
