/* Joins each block's kernel stack to its user stack, and keeps a sum for each joined stack. */
#include "collect/kernel_memory_by_stack.h"

#include <math.h>

#include "base/clock.h"
#include "symbol/kernel_symbols.h"

/*
 * A stack, keyed by the id that BPF gave it, or by the ids of its kernel and user parts. We hold a
 * reference to `stack`.
 */
struct known_stack {
	u64 key;
	const struct stack *stack;
	bool is_used;
};

struct kernel_amount {
	double bytes, count, variance;
	double young_bytes, young_count;
};

struct kernel_sum {
	u64 key;
	pid_t pid;
	const struct stack *stack; /* we hold a reference */
	struct kernel_amount live, survivors;
	s64 previous_bytes, peak_bytes, peak_count;
};

struct kernel_peak {
	u64 key;
	s64 bytes, peak_bytes;
	double elapsed_s;
};

struct kernel_rows {
	struct members *members;
	struct kernel_symbols *symbols;
	struct table kernel_stacks, joined_stacks; /* struct known_stack */
	struct table sums;                         /* struct kernel_sum */
	struct table peaks;                        /* struct kernel_peak, by process */
	double recorded_s;                         /* the total for all tracing windows */
	u64 checked_ns;                            /* when kernel modules were last checked */
};

struct kernel_rows *kernel_rows_open(struct members *members)
{
	struct kernel_symbols *symbols = kernel_symbols_open(members->resources->context.catalog);
	struct kernel_rows rows = {members,
				   symbols,
				   TABLE_OF(struct known_stack),
				   TABLE_OF(struct known_stack),
				   TABLE_OF(struct kernel_sum),
				   TABLE_OF(struct kernel_peak),
				   0,
				   0};

	return symbols ? g_memdup2(&rows, sizeof(rows)) : NULL;
}

static void drop_unused_stacks(struct table *stacks)
{
	struct table kept = TABLE_OF(struct known_stack);

	table_for_each(const struct known_stack, known, stacks)
		if (known->is_used)
			((struct known_stack *)table_put(&kept, known->key, NULL))->stack =
				known->stack;
		else
			stack_release(known->stack);
	table_clear(stacks);
	*stacks = kept;
}

void kernel_rows_close(struct kernel_rows *rows)
{
	if (!rows)
		return;
	drop_unused_stacks(&rows->kernel_stacks);
	drop_unused_stacks(&rows->joined_stacks);
	table_for_each(const struct kernel_sum, sum, &rows->sums)
		stack_release(sum->stack);
	table_clear(&rows->sums);
	table_clear(&rows->peaks);
	kernel_symbols_close(rows->symbols);
	g_free(rows);
}

void kernel_rows_add_stack(struct kernel_rows *rows, const struct kernel_stack_event *event)
{
	struct known_stack *known = table_put(&rows->kernel_stacks, event->stack_id, NULL);

	if (event->time_ns >= rows->checked_ns) {
		rows->checked_ns = monotonic_ns();
		kernel_symbols_refresh(rows->symbols);
	}
	stack_replace(&known->stack,
		      kernel_symbols_stack(rows->symbols, (const u64 *)event->addresses,
					   MAX_KERNEL_FRAMES));
}

static const struct stack *join(struct catalog *catalog, const struct stack *inner,
				const struct stack *outer)
{
	g_autoptr(GArray) frames = array_new(const struct frame *);

	g_array_append_vals(frames, inner->frames, inner->depth);
	g_array_append_vals(frames, outer->frames, outer->depth);
	return catalog_stack(catalog, (const void *)frames->data, frames->len, outer->truncated);
}

/*
 * Returns a block's kernel stack joined to its user stack. A part that has not arrived, or was
 * lost, is left out and looked for again next time.
 */
static const struct stack *stack_of(struct kernel_rows *rows, const struct kernel_block *block,
				    const struct watched *process)
{
	struct catalog *catalog = rows->members->resources->context.catalog;
	const struct stack *empty = catalog_stack(catalog, NULL, 0, true);
	const struct known_stack *inner =
		block->kernel_stack_id ? table_find(&rows->kernel_stacks, block->kernel_stack_id)
				       : NULL;

	if (!process)
		return inner ? inner->stack : empty;
	u64 key = hash_mix(hash_mix(0, block->kernel_stack_id), block->user_stack_id) | 1;
	struct known_stack *joined = table_put(&rows->joined_stacks, key, NULL);

	if (!joined->is_used && (!joined->stack || joined->stack->truncated)) {
		const struct stack *outer =
			trace_stack(image_trace(process->image, block->user_stack_id));

		if (outer->depth || !joined->stack)
			stack_replace(&joined->stack,
				      inner ? join(catalog, inner->stack, outer) : empty);
	}
	joined->is_used = true;
	return joined->stack;
}

static void add_block(struct kernel_amount *amount, const struct kernel_block *block, bool is_young)
{
	double size_bytes = MAX(block->size_bytes, 1);
	double bytes = MAX(size_bytes, (double)(1ULL << block->interval_shift));

	amount->bytes += bytes;
	amount->count += bytes / size_bytes;
	amount->variance += bytes * (bytes - size_bytes);
	amount->young_bytes += is_young ? bytes : 0;
	amount->young_count += is_young ? bytes / size_bytes : 0;
}

static void drop_empty_sums(struct kernel_rows *rows)
{
	struct table kept = TABLE_OF(struct kernel_sum);

	table_for_each(const struct kernel_sum, sum, &rows->sums)
		if ((sum->live.bytes > 0 || sum->survivors.bytes > 0 || sum->peak_bytes) &&
		    (!sum->pid || members_find(rows->members, sum->pid)))
			*(struct kernel_sum *)table_put(&kept, sum->key, NULL) = *sum;
		else
			stack_release(sum->stack);
	table_clear(&rows->sums);
	rows->sums = kept;
}

void kernel_rows_count(struct kernel_rows *rows, const GArray *blocks, u64 older_ns)
{
	u64 now_ns = monotonic_ns();

	table_for_each(struct kernel_sum, sum, &rows->sums)
		sum->live = (struct kernel_amount){0};
	array_for_each(const struct kernel_block, block, blocks) {
		const struct watched *process = members_find(rows->members, (pid_t)block->pid);

		/* Kernel memory that outlives its process is attributed to no process. */
		if (process && process->tracker->exited_ns)
			process = NULL;
		if (!process && rows->members->resources->options.target.kind != TARGET_ALL)
			continue;
		const struct stack *stack = stack_of(rows, block, process);

		if (block->is_pages && (!stack->depth || kernel_stack_fills_slab(stack)))
			continue;
		pid_t pid = process ? process->pid : 0;
		struct kernel_sum *sum =
			table_put(&rows->sums, hash_mix(hash_mix(0, pid), stack->serial) | 1, NULL);

		sum->pid = pid;
		stack_replace(&sum->stack, stack);
		add_block(&sum->live, block, block->time_ns + older_ns > now_ns);
	}
	drop_unused_stacks(&rows->joined_stacks);
	drop_empty_sums(rows);
}

void kernel_rows_end_window(struct kernel_rows *rows, double recorded_s)
{
	rows->recorded_s += recorded_s;
	table_for_each(struct kernel_sum, sum, &rows->sums) {
		sum->survivors.bytes += sum->live.bytes;
		sum->survivors.count += sum->live.count;
		sum->survivors.variance += sum->live.variance;
		sum->live = (struct kernel_amount){0};
	}
}

void kernel_rows_forget_windows(struct kernel_rows *rows)
{
	rows->recorded_s = 0;
	table_for_each(struct kernel_sum, sum, &rows->sums)
		sum->survivors = (struct kernel_amount){0};
}

static const struct kernel_amount *shown_amount(const struct kernel_rows *rows,
						const struct kernel_sum *sum)
{
	return rows->recorded_s > 0 ? &sum->survivors : &sum->live;
}

static struct kernel_peak *peak_of(struct table *peaks, pid_t pid)
{
	return table_put(peaks, (u64)pid + 1, NULL);
}

/* Blocks are counted once for each sample, so a peak between two samples is not seen. */
static void update_peaks(struct kernel_rows *rows, double elapsed_s)
{
	struct table peaks = TABLE_OF(struct kernel_peak);

	table_for_each(const struct kernel_sum, sum, &rows->sums)
		peak_of(&peaks, sum->pid)->bytes += (s64)shown_amount(rows, sum)->bytes;
	table_for_each(struct kernel_peak, peak, &peaks) {
		const struct kernel_peak *old = table_find(&rows->peaks, peak->key);
		bool is_higher = !old || peak->bytes > old->peak_bytes;

		peak->peak_bytes = is_higher ? peak->bytes : old->peak_bytes;
		peak->elapsed_s = is_higher ? elapsed_s : old->elapsed_s;
	}
	table_clear(&rows->peaks);
	rows->peaks = peaks;
}

static struct row row_of(struct kernel_rows *rows, struct kernel_sum *sum, double elapsed_s)
{
	const struct kernel_amount *amount = shown_amount(rows, sum);
	struct row row = {
		.layer = LAYER_KERNEL,
		.pid = sum->pid,
		.device = UNKNOWN,
		.stack = sum->stack,
		.estimated = true,
		.windowed = rows->recorded_s > 0,
		.bytes = (s64)amount->bytes,
		.count = llround(amount->count),
		.young_bytes = (s64)amount->young_bytes,
		.young_count = llround(amount->young_count),
		.error_bytes = (s64)sqrt(amount->variance),
		.floor_bytes = MIN(sum->previous_bytes, (s64)amount->bytes),
		.growth_bytes_per_s = rows->recorded_s > 0 ? amount->bytes / rows->recorded_s : 0,
	};

	if (peak_of(&rows->peaks, sum->pid)->elapsed_s == elapsed_s) {
		sum->peak_bytes = row.bytes;
		sum->peak_count = row.count;
	}
	sum->previous_bytes = row.bytes;
	row.peak_bytes = sum->peak_bytes;
	row.peak_count = sum->peak_count;
	return row;
}

void kernel_rows_describe(struct kernel_rows *rows, struct snapshot *sample)
{
	update_peaks(rows, sample->elapsed_s);
	table_for_each(struct kernel_sum, sum, &rows->sums) {
		struct row row = row_of(rows, sum, sample->elapsed_s);

		if ((row.bytes || row.peak_bytes) &&
		    (!row.pid || snapshot_process(sample, row.pid)))
			g_array_append_val(sample->rows, row);
	}
	array_for_each(struct process, process, sample->processes) {
		const struct kernel_peak *peak = peak_of(&rows->peaks, process->pid);

		process->layers[LAYER_KERNEL] =
			(struct layer_state){rows->recorded_s > 0 ? MODE_WINDOWED : MODE_SAMPLED, 0,
					     peak->peak_bytes, peak->elapsed_s, peak->bytes};
		if (rows->recorded_s > 0)
			process->mode = sample->accuracy.mode = MODE_WINDOWED;
	}
}
