/*
 * The captured stack (trace) behind each id that BPF has given to a stack of one process. *Current*
 * ids may come in any event. *Retired* ones are only in events that are still in flight, and in
 * BPF's map of live blocks.
 */
#pragma once

#include "base/hash_table.h"
#include "model/observation.h"

struct stack_ids {
	struct table current, retired;
	size_t bytes; /* approximate memory used by the stacks of the current ids */
};

void stack_ids_open(struct stack_ids *ids);
void stack_ids_close(struct stack_ids *ids);
/* `depth` is the stack's number of frames before any merging. */
void stack_ids_add(struct stack_ids *ids, u64 id, struct trace *trace, u32 depth);
/* Returns NULL if the id is unknown. */
struct trace *stack_ids_find(const struct stack_ids *ids, u64 id);
/* Retires all current ids. Call it after making BPF issue new ids. */
void stack_ids_retire(struct stack_ids *ids);

/*
 * Call these two before traces_sweep(). The first drops the retired ids of traces that are not
 * marked as held. The second marks the traces of the current ids.
 */
void stack_ids_forget_unheld(struct stack_ids *ids);
void stack_ids_mark(const struct stack_ids *ids);
