/* Maps BPF's stack ids to captured stacks, in one table for current ids and one for retired ids. */
#include "collect/stack_ids.h"

/*
 * What a stack costs beside its frames: its struct trace, and its entries here and in an allocation
 * table.
 */
#define STACK_OVERHEAD_BYTES 256
/*
 * A long-lived stack gains an id each time that BPF's ids are renewed, so all retired ids are
 * dropped above this count.
 */
#define MAX_RETIRED_IDS 390000

struct stack_id {
	u64 id;
	struct trace *trace;
};

void stack_ids_open(struct stack_ids *ids)
{
	*ids = (struct stack_ids){TABLE_OF(struct stack_id), TABLE_OF(struct stack_id), 0};
}

void stack_ids_close(struct stack_ids *ids)
{
	table_clear(&ids->current);
	table_clear(&ids->retired);
}

void stack_ids_add(struct stack_ids *ids, u64 id, struct trace *trace, u32 depth)
{
	bool is_new;

	((struct stack_id *)table_put(&ids->current, id, &is_new))->trace = trace;
	ids->bytes += is_new ? STACK_OVERHEAD_BYTES + depth * sizeof(u32) : 0;
}

struct trace *stack_ids_find(const struct stack_ids *ids, u64 id)
{
	const struct stack_id *entry =
		table_find(&ids->current, id) ?: table_find(&ids->retired, id);

	return entry ? entry->trace : NULL;
}

static void copy_ids(struct table *to, const struct table *from, bool only_held)
{
	table_for_each(const struct stack_id, entry, from)
		if (!only_held || entry->trace->is_held)
			*(struct stack_id *)table_put(to, entry->id, NULL) = *entry;
}

void stack_ids_retire(struct stack_ids *ids)
{
	if (ids->retired.count > MAX_RETIRED_IDS)
		table_clear(&ids->retired);
	copy_ids(&ids->retired, &ids->current, false);
	table_clear(&ids->current);
	ids->bytes = 0;
}

void stack_ids_forget_unheld(struct stack_ids *ids)
{
	struct table kept = TABLE_OF(struct stack_id);

	copy_ids(&kept, &ids->retired, true);
	table_clear(&ids->retired);
	ids->retired = kept;
}

void stack_ids_mark(const struct stack_ids *ids)
{
	table_for_each(const struct stack_id, entry, &ids->current)
		trace_mark(entry->trace);
}
