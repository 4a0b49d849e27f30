/* A comparison of two reports, as JSON. */
#include "model/peak_diff.h"
#include "output/diff_output.h"
#include "output/json.h"

static void write_held(GString *out, const struct total *held)
{
	json_integer(out, "old_bytes", held[OLD].bytes);
	json_integer(out, "new_bytes", held[NEW].bytes);
	json_integer(out, "delta_bytes", total_difference(held).bytes);
	json_integer(out, "old_count", held[OLD].count);
	json_integer(out, "new_count", held[NEW].count);
	json_integer(out, "delta_count", total_difference(held).count);
}

static void write_side(GString *out, const struct comparison *comparison, enum side side,
		       GHashTable *frames)
{
	const struct snapshot *snapshot = comparison->snapshots[side];

	json_open(out, side_name(side), '{');
	json_text(out, "file", comparison->paths[side]);
	json_time(out, "time", snapshot->unix_time_ms);
	json_members(out, &snapshot_shape, snapshot);
	json_object_of(out, "account", &account_shape,
		       snapshot->account.known ? &snapshot->account : NULL);
	json_open(out, "findings", '[');
	array_for_each(const struct finding, finding, snapshot->findings) {
		json_open(out, NULL, '{');
		json_members(out, &finding_shape, finding);
		json_stack(out, frames, finding->stack);
		g_string_append_c(out, '}');
	}
	g_string_append(out, "]}");
}

static void write_change(GString *out, const struct comparison *comparison,
			 const struct change *change, GHashTable *frames)
{
	const struct row *row = &change->group.row;
	const struct process *process =
		snapshot_process(comparison->snapshots[change->side], row->pid);

	json_open(out, NULL, '{');
	for (EACH_FIELD(field, &row_shape))
		if ((field->key || field->type == FIELD_BOOL) && field->type != FIELD_STACK)
			json_member(out, field, row);
	json_text(out, "cgroup", process ? process->cgroup : NULL);
	write_held(out, change->held);
	json_stack(out, frames, row->stack);
	g_string_append_c(out, '}');
}

static void write_owners(GString *out, const struct comparison *comparison,
			 const struct view_options *options)
{
	g_autoptr(GArray) changes = comparison_owners(comparison, options);

	json_open(out, "owners", '[');
	array_for_each(const struct owner_change, change, changes) {
		json_open(out, NULL, '{');
		json_text(out, "kind", owner_kind_names[change->owner->kind]);
		json_text(out, "name", change->owner->name);
		json_integer(out, "old_host_bytes", change->host_bytes[OLD]);
		json_integer(out, "new_host_bytes", change->host_bytes[NEW]);
		json_integer(out, "old_device_bytes", change->device_bytes[OLD]);
		json_integer(out, "new_device_bytes", change->device_bytes[NEW]);
		json_integer(out, "delta_bytes", owner_change_bytes(change));
		g_string_append_c(out, '}');
	}
	g_string_append_c(out, ']');
}

static void write_known(GString *out, const char *key, s64 bytes)
{
	if (bytes == UNKNOWN)
		json_literal(out, key, "null");
	else
		json_integer(out, key, bytes);
}

static void write_peak(GString *out, const struct comparison *comparison)
{
	const struct peak *old = comparison_peak(comparison, OLD),
			  *new = comparison_peak(comparison, NEW);

	if (!old || !new) {
		json_literal(out, "gpu_peak", "null");
		return;
	}
	json_open(out, "gpu_peak", '{');
	json_integer(out, "old_bytes", old->bytes);
	json_integer(out, "new_bytes", new->bytes);
	json_integer(out, "delta_bytes", new->bytes - old->bytes);
	for (enum peak_aspect aspect = 0; aspect < PEAK_ASPECT_COUNT; aspect++) {
		g_autoptr(GArray) changes = comparison_peak_changes(comparison, aspect);

		json_open(out, peak_aspect_names[aspect], '[');
		array_for_each(const struct peak_change, change, changes) {
			json_open(out, NULL, '{');
			json_text(out, "name", change->name);
			write_known(out, "old_bytes", change->bytes[OLD]);
			write_known(out, "new_bytes", change->bytes[NEW]);
			g_string_append_c(out, '}');
		}
		g_string_append_c(out, ']');
	}
	g_string_append_c(out, '}');
}

void diff_json(GString *out, const struct comparison *comparison,
	       const struct view_options *options)
{
	const struct snapshot *const *snapshots = comparison->snapshots;
	g_autoptr(GArray) changes = comparison_changes(comparison, options);
	g_autoptr(GHashTable) frames = json_frame_cache_new();

	g_string_append(out, "{\"schema\":1");
	json_text(out, "by", grouping_names[options->by]);
	write_side(out, comparison, OLD, frames);
	write_side(out, comparison, NEW, frames);
	json_open(out, "totals", '[');
	for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
		if (!((snapshots[OLD]->layers | snapshots[NEW]->layers) & options->layers &
		      LAYER_BIT(layer)))
			continue;
		json_open(out, NULL, '{');
		json_text(out, "layer", layer_names[layer]);
		write_held(out, (struct total[]){view_total(snapshots[OLD], layer, options),
						 view_total(snapshots[NEW], layer, options)});
		json_literal(out, "recounted",
			     comparison->recounted_layers & LAYER_BIT(layer) ? "true" : "false");
		g_string_append_c(out, '}');
	}
	g_string_append_c(out, ']');
	write_peak(out, comparison);
	write_owners(out, comparison, options);
	json_open(out, "stacks", '[');
	array_for_each(const struct change, change, changes)
		write_change(out, comparison, change, frames);
	g_string_append(out, "]}\n");
}
