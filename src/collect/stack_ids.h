/*
 * The trace behind each id that BPF has given to a stack of one process. *Current* ids may come in
 * any event. *Retired* ones are only in events that are under way, and in BPF's map of live blocks.
 */
#pragma once

#include "base/hash_table.h"
#include "model/fact.h"

struct stack_ids {
	struct table current, retired;
	size_t bytes; /* about what the current ones keep in memory */
};

void stack_ids_open(struct stack_ids *ids);
void stack_ids_close(struct stack_ids *ids);
/* `depth` is that of the stack as it came. */
void stack_ids_add(struct stack_ids *ids, u64 id, struct trace *trace, u32 depth);
/* NULL if it is unknown. */
struct trace *stack_ids_find(const struct stack_ids *ids, u64 id);
/* Once BPF has been made to start new ids. */
void stack_ids_retire(struct stack_ids *ids);

/* Before a sweep: drops the retired ids of traces that are not marked, and marks the current. */
void stack_ids_forget_unheld(struct stack_ids *ids);
void stack_ids_mark(const struct stack_ids *ids);
