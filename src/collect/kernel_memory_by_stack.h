/* Sums the sampled kernel allocations by process and stack, for the report's `kernel` layer. */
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
 * Ends a brief period of tracing (a window) that recorded for `recorded_s`. The blocks that are
 * still live are added to those that survived earlier windows, and from now on reports show that
 * sum.
 */
void kernel_rows_end_window(struct kernel_rows *rows, double recorded_s);
/* Drops the blocks that survived earlier tracing windows. Reports show the live blocks again. */
void kernel_rows_forget_windows(struct kernel_rows *rows);

/*
 * Adds a row for each stack to `sample`, and sets each process's state of the `kernel` layer. The
 * sample must already list its processes.
 */
void kernel_rows_describe(struct kernel_rows *rows, struct snapshot *sample);
