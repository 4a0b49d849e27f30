/* Creates and frees snapshots, manages their strings and notes, and names their enum values. */
#include "model/snapshot.h"

const char *const layer_names[] = {"heap", "mmap", "pages", "gpu", "pinned", "tensor", "kernel"};
const char *const mode_names[] = {"exact", "sampled", "windowed"};
const char *const memory_kind_names[] = {
	"plain",        "heap",          "heap_freed",    "python_arena", "own_mapping",
	"thread_stack", "copy_on_write", "shared_memory", "file",
};
const char *const finding_kind_names[] = {
	"leak",   "fragmentation", "copy_on_write", "growth",    "plateau",
	"peak",   "gpu_cache",     "near_limit",    "imbalance", "stray_context",
	"orphan", "oom_forecast",  "oom_kill",      "gpu_oom",
};
const char *const cause_names[] = {
	"none",
	"container",
	"view",
	"autograd_graph",
	"exception",
	"uncollected_cycles",
	"unreferenced",
	"native_owner",
	"compile_cache",
	"processes",
	"threads",
	"tmpfs_files",
	"kernel",
	"allocator",
	"start_up",
	"bounded",
	"emptied_periodically",
	"reclaimable",
	"stream_caches",
	"growing_sizes",
	"split_segments",
	"does_not_fit",
	"other_processes",
};
const char *const sighting_kind_names[] = {"fork", "tmpfs_write"};
const char *const owner_kind_names[] = {"variable",  "garbage", "native",
					"allocator", "mapping", "interpreter"};
const char *const census_part_names[] = {"variables", "garbage", "unreferenced",
					 "native",    "free",    "device_garbage"};
const char *const route_names[] = {"direct", "view", "autograd_graph", "exception"};
const char *const tensor_role_names[] = {"other",       "parameters",  "gradients", "optimizer",
					 "activations", "temporaries", "kv_cache"};
const char *const peak_part_kind_names[] = {"module", "tensors"};
const char *const remedy_names[] = {"batch",        "checkpointing",   "bf16",
				    "chunked_loss", "fused_optimizer", "optimizer_state",
				    "no_grad",      "release",         "expandable_segments"};

int name_index(const char *const *names, int count, const char *name)
{
	for (int i = 0; i < count; i++)
		if (g_strcmp0(names[i], name) == 0)
			return i;
	return -1;
}

struct snapshot *snapshot_new(void)
{
	struct snapshot *snapshot = g_atomic_rc_box_new0(struct snapshot);

	snapshot->machine = (struct machine){UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN};
	snapshot->rows = array_new(struct row);
	snapshot->blocks = array_new(struct block);
	snapshot->processes = array_new(struct process);
	snapshot->cgroups = array_new(struct cgroup);
	snapshot->gpu_accounts = array_new(struct gpu_account);
	snapshot->gpus = array_new(struct gpu);
	snapshot->gpu_tenants = array_new(struct gpu_tenant);
	snapshot->gpu_segments = array_new(struct gpu_segment);
	snapshot->segment_blocks = array_new(struct segment_block);
	snapshot->incidents = array_new(struct incident);
	snapshot->findings = array_new(struct finding);
	snapshot->holders = array_new(struct holder);
	snapshot->censuses = array_new(struct census);
	snapshot->owners = array_new(struct census_owner);
	snapshot->owner_lines = array_new(struct owner_line);
	snapshot->threads = array_new(struct census_thread);
	snapshot->sightings = array_new(struct sighting);
	snapshot->peaks = array_new(struct peak);
	snapshot->peak_parts = array_new(struct peak_part);
	snapshot->remedies = array_new(struct remedy);
	snapshot->peak_moments = array_new(struct peak_moment);
	snapshot->census_roles = array_new(struct census_roles);
	snapshot->early_growths = array_new(struct finding);
	snapshot->notes = g_ptr_array_new();
	snapshot->strings = g_string_chunk_new(KIB);
	snapshot->held_stacks = g_ptr_array_new_with_free_func((GDestroyNotify)stack_release);
	return snapshot;
}

struct snapshot *snapshot_ref(const struct snapshot *snapshot)
{
	return g_atomic_rc_box_acquire((struct snapshot *)snapshot);
}

static void snapshot_clear(void *data)
{
	struct snapshot *snapshot = data;

	g_array_unref(snapshot->rows);
	g_array_unref(snapshot->blocks);
	g_array_unref(snapshot->processes);
	g_array_unref(snapshot->cgroups);
	g_array_unref(snapshot->gpu_accounts);
	g_array_unref(snapshot->gpus);
	g_array_unref(snapshot->gpu_tenants);
	g_array_unref(snapshot->gpu_segments);
	g_array_unref(snapshot->segment_blocks);
	g_array_unref(snapshot->incidents);
	g_array_unref(snapshot->findings);
	g_array_unref(snapshot->holders);
	g_array_unref(snapshot->censuses);
	g_array_unref(snapshot->owners);
	g_array_unref(snapshot->owner_lines);
	g_array_unref(snapshot->threads);
	g_array_unref(snapshot->sightings);
	g_array_unref(snapshot->peaks);
	g_array_unref(snapshot->peak_parts);
	g_array_unref(snapshot->remedies);
	g_array_unref(snapshot->peak_moments);
	g_array_unref(snapshot->census_roles);
	g_array_unref(snapshot->early_growths);
	g_ptr_array_unref(snapshot->notes);
	g_string_chunk_free(snapshot->strings);
	g_ptr_array_unref(snapshot->held_stacks);
}

void snapshot_unref(struct snapshot *snapshot)
{
	if (snapshot)
		g_atomic_rc_box_release_full(snapshot, snapshot_clear);
}

void finding_for_each_stack(const struct finding *finding, void (*visit)(const struct stack *))
{
	visit(finding->stack);
	for (u32 i = 0; i < finding->top_row_count; i++)
		visit(finding->top_rows[i].stack);
}

static void hold(struct snapshot *snapshot, const struct stack *stack)
{
	stack_hold(stack);
	g_ptr_array_add(snapshot->held_stacks, (void *)stack);
}

/* Skips `incidents`: the diagnosis has made a finding of each incident, with the same stacks. */
void snapshot_hold_stacks(struct snapshot *snapshot)
{
	array_for_each(const struct row, row, snapshot->rows)
		hold(snapshot, row->stack);
	array_for_each(const struct owner_line, line, snapshot->owner_lines)
		hold(snapshot, line->stack);
	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts)
		hold(snapshot, account->context_stack);
	array_for_each(const struct peak_part, part, snapshot->peak_parts)
		hold(snapshot, part->stack);
	array_for_each(const struct remedy, remedy, snapshot->remedies)
		hold(snapshot, remedy->stack);
	array_for_each(const struct finding, finding, snapshot->findings) {
		hold(snapshot, finding->stack);
		for (u32 i = 0; i < finding->top_row_count; i++)
			hold(snapshot, finding->top_rows[i].stack);
	}
}

const char *snapshot_string(struct snapshot *snapshot, const char *text)
{
	return text ? g_string_chunk_insert_const(snapshot->strings, text) : NULL;
}

static G_GNUC_PRINTF(2, 0) const
	char *keep_formatted(struct snapshot *snapshot, const char *format, va_list args)
{
	g_autofree char *text = g_strdup_vprintf(format, args);

	return snapshot_string(snapshot, text);
}

const char *snapshot_printf(struct snapshot *snapshot, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	const char *text = keep_formatted(snapshot, format, args);
	va_end(args);
	return text;
}

void snapshot_note(struct snapshot *snapshot, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	const char *text = keep_formatted(snapshot, format, args);
	va_end(args);
	if (!g_ptr_array_find(snapshot->notes, text, NULL))
		g_ptr_array_insert(snapshot->notes,
				   (int)(snapshot->notes->len - snapshot->detail_notes),
				   (void *)text);
}

void snapshot_detail_note(struct snapshot *snapshot, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	const char *text = keep_formatted(snapshot, format, args);
	va_end(args);
	if (g_ptr_array_find(snapshot->notes, text, NULL))
		return;
	g_ptr_array_add(snapshot->notes, (void *)text);
	snapshot->detail_notes++;
}

void snapshot_add_verdict_note(struct snapshot *snapshot, const char *text)
{
	g_ptr_array_insert(snapshot->notes, (int)snapshot->verdict_notes++, (void *)text);
}

struct holder *snapshot_holder(const struct snapshot *snapshot, pid_t pid, const char *name)
{
	array_for_each(struct holder, holder, snapshot->holders)
		if (holder->pid == pid && g_strcmp0(holder->name, name) == 0)
			return holder;
	return NULL;
}

const struct process *snapshot_process(const struct snapshot *snapshot, pid_t pid)
{
	array_for_each(const struct process, process, snapshot->processes)
		if (process->pid == pid)
			return process;
	return NULL;
}

const struct cgroup *snapshot_cgroup(const struct snapshot *snapshot, const char *path)
{
	array_for_each(const struct cgroup, cgroup, snapshot->cgroups)
		if (g_strcmp0(cgroup->path, path) == 0)
			return cgroup;
	return NULL;
}

char *cgroup_limiting_path(const struct cgroup *cgroup)
{
	char *path = g_strdup(cgroup->path), *slash;

	for (u32 i = 0; i < cgroup->limit_levels && (slash = strrchr(path, '/')); i++)
		slash[slash == path] = '\0';
	return path;
}
