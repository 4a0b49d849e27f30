/* Builds the HTML page's data from a series of reports. */
#include "output/page_data.h"

#include "model/censuses.h"
#include "model/non_overlapping_rows.h"
#include "output/display_names.h"

/*
 * These limits keep the page small enough to email. The page says what was left out, and its totals
 * still include everything.
 */
#define MAX_ROWS_PER_LAYER 2000
#define MAX_LISTED 500
#define MAX_FINDINGS 50
#define MAX_HISTORIES 10

struct page_writer {
	json_object *page;
	struct page_stacks *stacks;
	const GPtrArray *series;
	const struct snapshot *snapshot;
	const struct view_options *options;
};

/* Adds an empty list, and lowers `*count` to at most `cap`. The excess is noted in "omitted". */
static json_object *put_list(struct page_writer *writer, const char *key, u32 *count, u32 cap)
{
	if (*count > cap)
		page_put_integer(json_object_object_get(writer->page, "omitted"), key,
				 *count - cap);
	*count = MIN(*count, cap);
	return page_put(writer->page, key, json_object_new_array());
}

static void append_row(struct page_writer *writer, json_object *rows, const struct row *row)
{
	json_object *object = page_append_object(rows);

	page_put_integer(object, "pid", row->pid);
	page_put_place(writer->stacks, object, row);
	page_put_integer(object, "bytes", row->bytes);
	page_put_integer(object, "count", row->count);
	page_put_real(object, "growth", row->growth_bytes_per_s);
	if (row->error_bytes)
		page_put_integer(object, "error", row->error_bytes);
}

static void append_layer(struct page_writer *writer, json_object *layers, enum layer layer,
			 const struct snapshot *snapshot, const GArray *all_rows)
{
	json_object *object = page_append_object(layers);
	json_object *rows = page_put(object, "rows", json_object_new_array());
	struct total total = view_total(snapshot, layer, writer->options);
	bool estimated = false, windowed = false;
	u32 stack_count = 0;

	array_for_each(const struct row, row, all_rows) {
		if (row->layer != layer)
			continue;
		estimated |= row->estimated;
		windowed |= row->windowed;
		if (stack_count++ < MAX_ROWS_PER_LAYER)
			append_row(writer, rows, row);
	}
	page_put_text(object, "name", layer_names[layer]);
	page_put_integer(object, "bytes", total.bytes);
	page_put_integer(object, "count", total.count);
	page_put_integer(object, "stacks", stack_count);
	page_put_flag(object, "estimated", estimated || windowed);
	page_put_flag(object, "windowed", windowed);
}

static void put_layers(struct page_writer *writer)
{
	g_autoptr(GArray) all = rows_of_unseen_tensors(writer->snapshot);
	struct snapshot completed = *writer->snapshot;

	g_array_set_size(all, writer->options->peak ? 0 : all->len);
	completed.rows = g_array_append_vals(all, completed.rows->data, completed.rows->len);
	g_autoptr(GArray) rows = export_rows(&completed, writer->options);
	json_object *layers = page_put(writer->page, "layers", json_object_new_array());

	for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
		if (export_layers(writer->snapshot, writer->options) & LAYER_BIT(layer))
			append_layer(writer, layers, layer, &completed, rows);
	page_put_text(writer->page, "main_layer",
		      layer_names[export_main_layer(&completed, writer->options)]);
}

/*
 * Whether a finding's size is estimated. The pages layer is always sampled, and the other layers
 * are unless the process is traced exactly.
 */
static bool is_estimate(const struct snapshot *snapshot, const struct finding *finding)
{
	const struct process *process = snapshot_process(snapshot, finding->pid);

	return finding->stack && (finding->layer == LAYER_PAGES ||
				  (process && process->layers[finding->layer].mode != MODE_EXACT));
}

/* Whether a new process has started since the kill, which is taken to be a restart. */
static bool was_restarted(const GPtrArray *series, const struct finding *kill)
{
	const struct snapshot *before = NULL;

	pointers_for_each(const struct snapshot, report, series)
		if (report->elapsed_s < kill->elapsed_s)
			before = report;
	array_for_each(const struct process, process, series_latest(series)->processes)
		if (before && !process->exited && !snapshot_process(before, process->pid))
			return true;
	return false;
}

static json_object *append_finding(struct page_writer *writer, json_object *list,
				   const struct finding *finding)
{
	json_object *object = page_append_object(list);
	json_object *top_rows = page_put(object, "top_rows", json_object_new_array());
	g_auto(OwnerListing) listing = censuses_list_for(writer->snapshot, finding);

	page_put_integer(object, "pid", finding->pid);
	page_put_owners(object, listing.owners);
	page_put_text(object, "holder", finding->holder);
	page_put_statement(object, "kept_at", &finding->kept_at);
	page_put_stack(writer->stacks, object, finding->stack);
	page_put_text(object, "kind", finding_kind_names[finding->kind]);
	page_put_text(object, "layer", layer_names[finding->layer]);
	page_put_text(object, "cgroup", finding->cgroup);
	page_put_known(object, "device", finding->device);
	page_put_known(object, "bytes", finding->bytes);
	page_put_flag(object, "estimated", is_estimate(writer->snapshot, finding));
	page_put_real(object, "growth", finding->growth_bytes_per_s);
	page_put_real(object, "t", finding->elapsed_s);
	if (finding->kind == FINDING_OOM_FORECAST && finding->seconds_to_limit >= 0)
		page_put_real(object, "seconds_to_limit", finding->seconds_to_limit);
	page_put_text(object, "message", finding->message);
	page_put_flag(object, "restarted",
		      finding->kind == FINDING_OOM_KILL && was_restarted(writer->series, finding));
	page_put_text(object, "rank_summary", finding->rank_summary);
	page_put_text(object, "evidence", finding->evidence);
	page_put_text(object, "advice", finding->advice);
	for (u32 j = 0; j < MIN(finding->top_row_count, MAX_TOP_ROWS); j++)
		append_row(writer, top_rows, &finding->top_rows[j]);
	page_put_text(object, "cause", finding->cause ? cause_names[finding->cause] : NULL);
	page_put_text(object, "ending",
		      finding->ended ? describe_ending(writer->snapshot, finding) : NULL);
	if (json_object_array_length(list) <= MAX_HISTORIES && !writer->snapshot->merged_count &&
	    finding->stack && finding->stack->lead)
		page_put(object, "history", page_history_new(writer->series, finding));
	return object;
}

static void put_findings(struct page_writer *writer)
{
	g_autoptr(GArray) past = series_past_findings(writer->series);
	u32 count = writer->snapshot->findings->len, past_count = past->len;
	json_object *list = put_list(writer, "findings", &count, MAX_FINDINGS);
	json_object *past_list = put_list(writer, "past_findings", &past_count, MAX_FINDINGS);

	for (u32 i = 0; i < count; i++)
		append_finding(writer, list,
			       &g_array_index(writer->snapshot->findings, struct finding, i));
	for (u32 i = 0; i < past_count; i++) {
		const struct past_finding *item = &g_array_index(past, struct past_finding, i);
		json_object *object = append_finding(writer, past_list, item->finding);

		page_put_real(object, "from_s", item->from_s);
		page_put_real(object, "to_s", item->to_s);
	}
}

static void put_holders(struct page_writer *writer)
{
	u32 count = writer->snapshot->holders->len;
	json_object *list = put_list(writer, "holders", &count, MAX_LISTED);

	for (u32 i = 0; i < count; i++) {
		const struct holder *holder =
			&g_array_index(writer->snapshot->holders, struct holder, i);
		json_object *object = page_append_object(list);

		page_put_integer(object, "pid", holder->pid);
		page_put_text(object, "name", holder->name);
		page_put_text(object, "type", holder->type);
		page_put_text(object, "item_types", holder->item_types);
		page_put_integer(object, "items", holder->items);
		page_put_integer(object, "gained_items", holder->gained_items);
		page_put_integer(object, "gained_bytes", holder->gained_bytes);
		if (holder->keeps_ray_objects)
			page_put_text(object, "store", RAY_STORE_NAME);
		if (holder->retained_bytes == UNKNOWN)
			continue;
		page_put_integer(object, "retained",
				 holder->retained_bytes + holder->retained_device_bytes);
		page_put_real(object, "growth",
			      holder->growth_bytes_per_s + holder->device_growth_bytes_per_s);
	}
}

/* Adds a map from pid to name, since the rest of the page refers to processes by pid. */
static void put_names(json_object *page, const struct snapshot *snapshot)
{
	json_object *names = page_put(page, "names", json_object_new_object());

	array_for_each(const struct process, process, snapshot->processes) {
		g_autofree char *key = g_strdup_printf("%d", process->pid);
		g_autoptr(GString) name = g_string_new(NULL);

		describe_process(name, snapshot, process->pid);
		json_object_object_add(names, key, json_object_new_string(name->str));
	}
}

static void put_processes(struct page_writer *writer)
{
	u32 count = writer->snapshot->processes->len;
	json_object *list = put_list(writer, "processes", &count, MAX_LISTED);

	for (u32 i = 0; i < count; i++) {
		const struct process *process =
			&g_array_index(writer->snapshot->processes, struct process, i);
		json_object *object = page_append_object(list);

		page_put_integer(object, "pid", process->pid);
		page_put_text(object, "cgroup", process->cgroup);
		page_put_text(object, "user", process->user);
		page_put_text(object, "allocator", process->allocator);
		page_put_text(object, "python", process->python);
		page_put_text(object, "mode", mode_names[process->mode]);
		page_put_flag(object, "exited", process->exited);
		page_put_real(object, "overhead_pct", process->overhead_pct);
		page_put_known(object, "rss", process->rss_bytes);
	}
}

static void put_cgroups(struct page_writer *writer)
{
	g_autoptr(GPtrArray) cgroups = export_cgroups(writer->snapshot);
	u32 count = cgroups->len;
	json_object *list = put_list(writer, "cgroups", &count, MAX_LISTED);

	for (u32 i = 0; i < count; i++) {
		const struct cgroup *cgroup = cgroups->pdata[i];
		json_object *object = page_append_object(list);

		page_put_text(object, "path", cgroup->path);
		page_put_text(object, "container", cgroup->container);
		page_put_text(object, "runtime", cgroup->runtime);
		page_put_text(object, "name", cgroup->name);
		page_put_text(object, "user", cgroup->user);
		page_put_known(object, "usage", cgroup->usage_bytes);
		page_put_known(object, "limit", cgroup->limit_bytes);
		page_put_real(object, "growth", cgroup->growth_bytes_per_s);
		if (cgroup->seconds_to_limit >= 0)
			page_put_real(object, "seconds_to_limit", cgroup->seconds_to_limit);
	}
}

static void put_gpu_accounts(struct page_writer *writer)
{
	u32 count = writer->snapshot->gpu_accounts->len;
	json_object *list = put_list(writer, "gpu_accounts", &count, MAX_LISTED);

	for (u32 i = 0; i < count; i++) {
		const struct gpu_account *account =
			&g_array_index(writer->snapshot->gpu_accounts, struct gpu_account, i);
		const struct process *process = snapshot_process(writer->snapshot, account->pid);
		json_object *object = page_append_object(list);
		struct export_part parts[GPU_PART_COUNT];

		export_gpu_parts(account, parts);
		for (size_t j = 0; j < G_N_ELEMENTS(parts); j++)
			page_put_known(object, parts[j].name, parts[j].bytes);
		page_put_integer(object, "pid", account->pid);
		page_put_text(object, "cgroup", process ? process->cgroup : NULL);
		page_put_integer(object, "device", account->device);
		page_put_text(object, "allocator", account->allocator);
		page_put_known(object, "nvml", account->nvml_bytes);
		page_put_known(object, "releasable", account->releasable_bytes);
	}
}

static void put_summary(json_object *page, const struct snapshot *snapshot)
{
	json_object *notes = page_put(page, "notes", json_object_new_array());

	page_put_text(page, "version", VERSION);
	page_put_integer(page, "time_ms", snapshot->unix_time_ms);
	page_put_real(page, "elapsed_s", snapshot->elapsed_s);
	page_put_integer(page, "merged_count", snapshot->merged_count);
	page_put_flag(page, "by_container", snapshot->by_container);
	page_put_flag(page, "still_watching", snapshot->still_watching);
	page_put_flag(page, "is_census", snapshot->is_census);
	page_put_flag(page, "no_probes", snapshot->no_probes);
	page_put_text(page, "mode", mode_names[snapshot->accuracy.mode]);
	page_put_real(page, "overhead_pct", snapshot->accuracy.overhead_pct);
	page_put_integer(page, "lost_events", snapshot->accuracy.lost_events);
	page_put_integer(page, "unwound_stacks", snapshot->accuracy.stacks);
	page_put_integer(page, "truncated_stacks", snapshot->accuracy.truncated_stacks);
	if (snapshot->account.known) {
		page_put_known(page, "before_attach", snapshot->account.before_attach_bytes);
		page_put_integer(page, "file_cache", snapshot->account.file_cache_bytes);
		page_put_known(page, "committed", snapshot->account.committed_bytes);
	}
	for (u32 i = 0; i < snapshot->notes->len; i++) {
		json_object *note = page_append_object(notes);

		page_put_text(note, "text", snapshot->notes->pdata[i]);
		page_put_flag(note, "leads", i < snapshot->verdict_notes);
	}
}

json_object *page_data_new(const GPtrArray *series, const struct comparison *comparison,
			   const struct view_options *options)
{
	g_assert(series->len);

	json_object *page = json_object_new_object();
	struct page_writer writer = {page, page_stacks_open(page), series, series_latest(series),
				     options};

	page_put(page, "omitted", json_object_new_object());
	page_put_flag(page, "peak", options->peak);
	put_summary(page, writer.snapshot);
	put_findings(&writer);
	put_holders(&writer);
	page_put_ledger(page, writer.stacks, writer.snapshot);
	put_names(page, writer.snapshot);
	put_processes(&writer);
	page_put_ranks(page, series);
	page_put_tenants(page, writer.snapshot);
	put_cgroups(&writer);
	put_gpu_accounts(&writer);
	put_layers(&writer);
	page_put_timeline(page, series, options);
	if (!writer.snapshot->merged_count)
		page_put_moments(page, writer.stacks, series, options);
	page_put_peaks(page, writer.snapshot);
	page_put_segments(page, writer.snapshot);
	if (comparison)
		page_put_comparison(page, writer.stacks, comparison, options);
	if (options->refresh_s > 0)
		page_put_real(page, "refresh_s", options->refresh_s);
	page_put_flag(page, "has_ended", options->has_ended);
	page_stacks_close(writer.stacks);
	return page;
}
