/*
 * Selects rows that do not overlap. For each kind of memory it uses the layer that is closest to
 * the program's code and covers most of that memory.
 */
#include "model/non_overlapping_rows.h"

#include "base/hash_table.h"
#include "model/filter_and_sort.h"
#include "model/frameworks.h"

/* A layer covers most of some memory if it misses at most 1 / MISSING_PARTS of it. */
#define MISSING_PARTS 4

struct heap_sizes {
	u64 key;
	s64 block_bytes, page_bytes;
};

static struct heap_sizes *sizes_of(struct table *sizes, pid_t pid)
{
	return table_put(sizes, (u64)(u32)pid + 1, NULL);
}

static bool is_distinct(const struct row *row, const struct heap_sizes *sizes, u32 layers)
{
	bool takes_blocks =
		sizes->block_bytes >= sizes->page_bytes - sizes->page_bytes / MISSING_PARTS;

	if (row->on_device)
		return row->layer == LAYER_TENSOR || !stack_fills_gpu_cache(row->stack);
	if (row->layer == LAYER_KERNEL)
		return !row->windowed;
	if (row->layer == LAYER_HEAP)
		return takes_blocks && !row->windowed;
	if (row->layer == LAYER_PAGES)
		return row->kind == MEMORY_HEAP ? !takes_blocks : row->kind != MEMORY_FILE;
	/*
	 * Host tensors and pinned blocks are already counted in the pages or heap layer, and
	 * mappings may have no resident pages.
	 */
	return !(layers & (LAYER_BIT(LAYER_PAGES) | LAYER_BIT(LAYER_HEAP))) &&
	       row->layer == LAYER_TENSOR && !row->windowed;
}

GArray *rows_of_unseen_tensors(const struct snapshot *snapshot)
{
	GArray *rows = array_new(struct row);

	array_for_each(const struct finding, finding, snapshot->findings) {
		struct row unseen = {LAYER_TENSOR,
				     .pid = finding->pid,
				     finding->device,
				     finding->stack,
				     .on_device = true,
				     .estimated = true,
				     .bytes = finding->bytes,
				     .growth_bytes_per_s = finding->growth_bytes_per_s};

		if (finding->kind > FINDING_GROWTH || finding->layer != LAYER_TENSOR ||
		    finding->device == UNKNOWN || !finding->stack || !finding->stack->lead)
			continue;
		array_for_each(const struct row, row, snapshot->rows) {
			if (row->layer != LAYER_TENSOR || !row->on_device ||
			    !same_line(row->stack, finding->stack))
				continue;
			unseen.bytes = view_add(unseen.bytes, -row->bytes);
			unseen.growth_bytes_per_s -= row->windowed ? 0 : row->growth_bytes_per_s;
		}
		if (unseen.bytes > finding->bytes / MISSING_PARTS)
			g_array_append_val(rows, unseen);
	}
	return rows;
}

static bool is_tensor_row_of(const struct row *row, const struct finding *finding)
{
	return row->layer == LAYER_TENSOR && row->on_device && row->pid == finding->pid &&
	       row->bytes > 0 && same_line(row->stack, finding->stack);
}

/*
 * Rows of GPU tensors swing with each step, and may have only seconds of history. So the rows of a
 * finding's line share its rate, which comes from the GPU's own counter.
 */
static void take_rate_of_finding(GArray *rows, const struct finding *finding)
{
	double bytes = 0;

	array_for_each(const struct row, row, rows)
		bytes += is_tensor_row_of(row, finding) ? (double)row->bytes : 0;
	array_for_each(struct row, row, rows)
		if (is_tensor_row_of(row, finding))
			row->growth_bytes_per_s =
				finding->growth_bytes_per_s * (double)row->bytes / bytes;
}

GArray *distinct_rows(const struct snapshot *snapshot)
{
	struct table sizes = TABLE_OF(struct heap_sizes);
	GArray *rows = rows_of_unseen_tensors(snapshot);

	array_for_each(const struct row, row, snapshot->rows) {
		struct heap_sizes *own = sizes_of(&sizes, row->pid);

		if (row->layer == LAYER_HEAP && !row->windowed)
			own->block_bytes = view_add(own->block_bytes, row->bytes);
		else if (row->layer == LAYER_PAGES && row->kind == MEMORY_HEAP)
			own->page_bytes = view_add(own->page_bytes, row->bytes);
	}
	array_for_each(const struct row, row, snapshot->rows)
		if (is_distinct(row, sizes_of(&sizes, row->pid), snapshot->layers))
			g_array_append_vals(rows, row, 1);
	array_for_each(const struct finding, finding, snapshot->findings)
		if (finding->kind <= FINDING_GROWTH && finding->layer == LAYER_TENSOR &&
		    finding->device != UNKNOWN)
			take_rate_of_finding(rows, finding);
	table_clear(&sizes);
	return rows;
}
