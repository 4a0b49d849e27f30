/* One report as the JSON of --json. */
#include "model/censuses.h"
#include "model/ranks.h"
#include "output/json.h"
#include "output/json_breakdown.h"
#include "output/json_peaks.h"
#include "output/output.h"

struct writer {
	GString *out;
	const struct snapshot *snapshot;
	const struct view_options *options;
	u32 layers;
	GHashTable *frames;
	GHashTable *cgroups; /* cgroup paths, by pid */
};

static void write_array(GString *out, const char *key, const struct shape *shape,
			const GArray *items)
{
	json_open(out, key, '[');
	for (u32 i = 0; i < items->len; i++)
		json_object_of(out, NULL, shape, items->data + i * shape->size);
	g_string_append_c(out, ']');
}

static void write_totals(const struct writer *writer)
{
	GString *out = writer->out;

	json_open(out, "totals", '[');
	for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
		if (!(writer->layers & LAYER_BIT(layer)))
			continue;

		struct total total = view_total(writer->snapshot, layer, writer->options);

		json_open(out, NULL, '{');
		json_text(out, "layer", layer_names[layer]);
		json_integer(out, "bytes", total.bytes);
		json_integer(out, "count", total.count);
		g_string_append_c(out, '}');
	}
	g_string_append_c(out, ']');
}

static void write_processes(const struct writer *writer)
{
	GString *out = writer->out;

	json_open(out, "processes", '[');
	array_for_each(const struct process, process, writer->snapshot->processes) {
		json_open(out, NULL, '{');
		json_members(out, &process_shape, process);
		json_open(out, "layers", '{');
		for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
			if (writer->layers & LAYER_BIT(layer))
				json_object_of(out, layer_names[layer], &layer_state_shape,
					       &process->layers[layer]);
		g_string_append(out, "}}");
	}
	g_string_append_c(out, ']');
}

static void write_ranks(GString *out, const struct snapshot *snapshot)
{
	g_autoptr(GArray) ranks = ranks_list(snapshot);

	json_open(out, "ranks", '[');
	array_for_each(const struct rank, rank, ranks) {
		json_open(out, NULL, '{');
		json_text(out, "job", rank->process->job);
		json_integer(out, "rank", rank->process->rank);
		json_text(out, "host", rank->process->host);
		json_integer(out, "pid", rank->process->pid);
		json_integer(out, "host_bytes", rank->bytes[ON_HOST]);
		json_integer(out, "device_bytes", rank->bytes[ON_GPUS]);
		g_string_append_c(out, '}');
	}
	g_string_append_c(out, ']');
}

static void write_gpus(GString *out, const struct snapshot *snapshot)
{
	json_open(out, "gpus", '[');
	for (u32 i = 0; i < snapshot->gpus->len; i++) {
		json_open(out, NULL, '{');
		json_members(out, &gpu_shape, &g_array_index(snapshot->gpus, struct gpu, i));
		json_open(out, "tenants", '[');
		array_for_each(const struct gpu_tenant, tenant, snapshot->gpu_tenants)
			if (tenant->gpu == i)
				json_object_of(out, NULL, &gpu_tenant_shape, tenant);
		g_string_append(out, "]}");
	}
	g_string_append_c(out, ']');
}

/* Starts the JSON object for one stack's memory. The caller closes it. */
static void start_row(const struct writer *writer, const struct row *row)
{
	json_open(writer->out, NULL, '{');
	json_members(writer->out, &row_shape, row);
	json_text(writer->out, "cgroup",
		  g_hash_table_lookup(writer->cgroups, GINT_TO_POINTER(row->pid)));
	json_stack(writer->out, writer->frames, row->stack);
}

static void write_stacks(const struct writer *writer)
{
	const struct view_options *options = writer->options;
	g_autoptr(GArray) groups = view_groups(writer->snapshot, options);
	g_autoptr(GArray) blocks =
		options->show_allocs ? view_blocks(writer->snapshot, groups, options->by) : NULL;
	GString *out = writer->out;
	u32 next = 0;

	json_open(out, "stacks", '[');
	for (u32 i = 0; i < groups->len; i++) {
		start_row(writer, &g_array_index(groups, struct view_group, i).row);
		if (blocks) {
			const struct block *all = (const void *)blocks->data;

			json_open(out, "allocations", '[');
			for (; next < blocks->len && all[next].row == i; next++)
				json_object_of(out, NULL, &block_shape, &all[next]);
			g_string_append_c(out, ']');
		}
		g_string_append_c(out, '}');
	}
	g_string_append_c(out, ']');
}

static void write_statement(GString *out, const char *key, const struct statement *statement)
{
	json_object_of(out, key, &statement_shape, statement->file ? statement : NULL);
}

static void write_owners(GString *out, const struct owner_listing *listing)
{
	json_open(out, "owners", '[');
	pointers_for_each(const struct census_owner, owner, listing->owners)
		json_object_of(out, NULL, &census_owner_shape, owner);
	g_string_append_c(out, ']');
}

static void write_censuses(const struct writer *writer)
{
	GString *out = writer->out;

	json_open(out, "census", '[');
	array_for_each(const struct census, census, writer->snapshot->censuses) {
		g_auto(OwnerListing) listing =
			censuses_list(writer->snapshot, census, writer->options->top, false);

		json_open(out, NULL, '{');
		json_members(out, &census_shape, census);
		json_integer(out, "other_bytes", listing.other_bytes);
		json_integer(out, "other_device_bytes", listing.other_device_bytes);
		write_owners(out, &listing);
		json_open(out, "threads", '[');
		array_for_each(const struct census_thread, thread, writer->snapshot->threads) {
			if (thread->pid != census->pid)
				continue;
			json_open(out, NULL, '{');
			json_members(out, &census_thread_shape, thread);
			write_statement(out, "at", &thread->at);
			g_string_append_c(out, '}');
		}
		g_string_append(out, "]}");
	}
	g_string_append_c(out, ']');
}

static void write_holders(const struct writer *writer)
{
	GString *out = writer->out;

	json_open(out, "holders", '[');
	array_for_each(const struct holder, holder, writer->snapshot->holders) {
		json_open(out, NULL, '{');
		json_members(out, &holder_shape, holder);
		write_statement(out, "kept_at", &holder->kept_at);
		write_statement(out, "cleared_at", &holder->cleared_at);
		g_string_append_c(out, '}');
	}
	g_string_append_c(out, ']');
}

static void write_findings(const struct writer *writer)
{
	GString *out = writer->out;

	json_open(out, "findings", '[');
	array_for_each(const struct finding, finding, writer->snapshot->findings) {
		g_auto(OwnerListing) listing = censuses_list_for(writer->snapshot, finding);

		json_open(out, NULL, '{');
		json_members(out, &finding_shape, finding);
		write_statement(out, "kept_at", &finding->kept_at);
		write_owners(out, &listing);
		json_stack(out, writer->frames, finding->stack);
		if (finding->kind == FINDING_GPU_OOM)
			json_peak(out, "peak", writer->frames, writer->snapshot,
				  peak_of_finding(writer->snapshot, finding));
		json_open(out, "top_stacks", '[');
		for (u32 i = 0; i < finding->top_row_count; i++) {
			start_row(writer, &finding->top_rows[i]);
			g_string_append_c(out, '}');
		}
		g_string_append(out, "]}");
	}
	g_string_append_c(out, ']');
}

void output_json(GString *out, const GPtrArray *series, const struct view_options *options)
{
	const struct snapshot *snapshot = series_latest(series);
	g_autoptr(GHashTable) frames = json_frame_cache_new();
	g_autoptr(GHashTable) cgroups = g_hash_table_new(NULL, NULL);
	struct writer writer = {out,    snapshot, options, snapshot->layers & options->layers,
				frames, cgroups};

	array_for_each(const struct process, process, snapshot->processes)
		g_hash_table_insert(cgroups, GINT_TO_POINTER(process->pid),
				    (void *)process->cgroup);
	g_string_append(out, "{\"schema\":1");
	json_time(out, "time", snapshot->unix_time_ms);
	json_members(out, &snapshot_shape, snapshot);
	json_text(out, "by", grouping_names[options->by]);
	json_literal(out, "peak", options->peak ? "true" : "false");
	json_object_of(out, "accuracy", &accuracy_shape, &snapshot->accuracy);
	json_object_of(out, "account", &account_shape,
		       snapshot->account.known ? &snapshot->account : NULL);
	write_array(out, "gpu_accounts", &gpu_account_shape, snapshot->gpu_accounts);
	write_gpus(out, snapshot);
	json_peaks(out, frames, snapshot);
	if (options->show_allocs)
		write_array(out, "gpu_segments", &gpu_segment_shape, snapshot->gpu_segments);
	json_object_of(out, "machine", &machine_shape, &snapshot->machine);
	write_totals(&writer);
	write_processes(&writer);
	write_ranks(out, snapshot);
	write_array(out, "cgroups", &cgroup_shape, snapshot->cgroups);
	write_stacks(&writer);
	write_findings(&writer);
	write_holders(&writer);
	write_censuses(&writer);
	json_ledger(out, frames, snapshot, options->top);
	json_open(out, "notes", '[');
	for (u32 i = 0; i < snapshot->notes->len; i++)
		json_text(out, NULL, snapshot->notes->pdata[i]);
	g_string_append(out, "]}\n");
}
