/* Helpers shared by the exported formats: pprof, folded stacks, metrics and HTML. */
#include "output/export.h"

#include "base/text.h"

GArray *export_rows(const struct snapshot *snapshot, const struct view_options *options)
{
	struct view_options whole = *options;

	whole.top = 0;
	whole.by = BY_STACK;
	whole.sort = SORT_SIZE;
	whole.keep_young = true;
	return view_rows(snapshot, &whole);
}

enum layer export_main_layer(const struct snapshot *snapshot, const struct view_options *options)
{
	/* Layers that trace an allocator come first. mmap is last: it is only address space. */
	static const enum layer preferred[] = {LAYER_TENSOR, LAYER_GPU,   LAYER_HEAP,
					       LAYER_PINNED, LAYER_PAGES, LAYER_MMAP};
	u32 layers = export_layers(snapshot, options), holding = 0;

	for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
		if (layers & LAYER_BIT(layer) && view_total(snapshot, layer, options).bytes > 0)
			holding |= LAYER_BIT(layer);
	array_for_each(const struct finding, finding, snapshot->findings)
		if (finding->stack && holding & LAYER_BIT(finding->layer))
			return finding->layer;
	for (size_t i = 0; i < G_N_ELEMENTS(preferred); i++)
		if (holding & LAYER_BIT(preferred[i]))
			return preferred[i];
	return layers ? g_bit_nth_lsf(layers, -1) : LAYER_HEAP;
}

static int compare_urgency(const void *left, const void *right)
{
	const struct cgroup *a = *(const struct cgroup *const *)left;
	const struct cgroup *b = *(const struct cgroup *const *)right;
	double a_s = a->seconds_to_limit >= 0 ? a->seconds_to_limit : G_MAXDOUBLE;
	double b_s = b->seconds_to_limit >= 0 ? b->seconds_to_limit : G_MAXDOUBLE;

	return a_s != b_s ? COMPARE(a_s, b_s) : COMPARE(b->usage_bytes, a->usage_bytes);
}

GPtrArray *export_cgroups(const struct snapshot *snapshot)
{
	GPtrArray *cgroups = g_ptr_array_new();

	array_for_each(struct cgroup, cgroup, snapshot->cgroups)
		g_ptr_array_add(cgroups, cgroup);
	g_ptr_array_sort(cgroups, compare_urgency);
	return cgroups;
}

void export_account_parts(const struct account *account, struct export_part *parts)
{
	const struct export_part all[ACCOUNT_PART_COUNT] = {
		{"live_heap", account->live_heap_bytes},
		{"freed_resident", account->freed_resident_bytes},
		{"python_arena", account->python_arena_bytes},
		{"own_mapping", account->own_mapping_bytes},
		{"copy_on_write", account->copy_on_write_bytes},
		{"shared", account->shared_bytes},
		{"unexplained", account->unexplained_bytes},
	};

	memcpy(parts, all, sizeof(all));
}

void export_gpu_parts(const struct gpu_account *account, struct export_part *parts)
{
	/* Unmapped memory is no longer on the device, though the framework still counts it. */
	s64 unmapped_bytes = MAX(account->unmapped_bytes, 0);
	s64 of_tensors = CLAMP(account->tensor_bytes, 0, unmapped_bytes);
	s64 of_cache = CLAMP(account->cached_bytes, 0, unmapped_bytes - of_tensors);
	const struct export_part all[GPU_PART_COUNT] = {
		{"rest", account->rest_bytes},
		{"driver", account->driver_bytes},
		{"tensor", account->tensor_bytes - of_tensors},
		{"cached", account->cached_bytes - of_cache},
	};

	memcpy(parts, all, sizeof(all));
}

char *export_printable(const char *raw)
{
	GString *text = g_string_new(NULL);

	text_append_printable(text, raw ? raw : "");
	return g_string_free(text, FALSE);
}

char *export_function(const struct frame *frame)
{
	if (frame->function && *frame->function)
		return export_printable(frame->function);
	if (!frame->module)
		return g_strdup("[unknown]");

	g_autofree char *module = export_printable(frame->module);

	return g_strdup_printf("%s+0x%" PRIx64, module, frame->offset);
}

char *export_site(const struct frame *frame)
{
	g_autofree char *function = export_function(frame);
	g_autofree char *file = export_printable(frame->file);

	if (!*file || !frame->line)
		return g_steal_pointer(&function);
	return g_strdup_printf("%s (%s:%u)", function, file, frame->line);
}

pid_t export_segments_pid(const struct snapshot *snapshot)
{
	s64 sum_bytes = 0, most_bytes = 0;
	pid_t pid = 0, largest = 0;

	array_for_each(const struct gpu_segment, segment, snapshot->gpu_segments) {
		sum_bytes = view_add(segment->pid == pid ? sum_bytes : 0, segment->size_bytes);
		pid = segment->pid;
		largest = sum_bytes > most_bytes ? pid : largest;
		most_bytes = MAX(most_bytes, sum_bytes);
	}
	return largest;
}

const struct segment_block *export_blocks_of(const struct snapshot *snapshot,
					     const struct gpu_segment *segment, u32 *next,
					     u32 *count)
{
	u32 first = *next;

	for (; *next < snapshot->segment_blocks->len; ++*next) {
		const struct segment_block *block =
			&g_array_index(snapshot->segment_blocks, struct segment_block, *next);

		if (block->pid != segment->pid ||
		    block->address - segment->address >= (u64)segment->size_bytes)
			break;
	}
	*count = *next - first;
	return *count ? &g_array_index(snapshot->segment_blocks, struct segment_block, first)
		      : NULL;
}
