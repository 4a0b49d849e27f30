/* The `ledger` of a JSON report: the breakdown of each process's memory. */
#include "output/json_breakdown.h"

#include "model/breakdown.h"
#include "model/gpu_memory_by_library.h"
#include "output/json.h"

/* Starts a JSON object with a name and a size. The caller closes it. */
static void start_row(GString *out, const char *name, s64 bytes)
{
	json_open(out, NULL, '{');
	json_text(out, "name", name);
	json_integer(out, "bytes", bytes);
}

static void write_owner(GString *out, GHashTable *frames, const struct breakdown_row *row)
{
	start_row(out, row->name, (s64)row->bytes);
	json_text(out, "kind", row->owner ? owner_kind_names[row->owner->kind] : NULL);
	json_open(out, "lines", '[');
	array_for_each(const struct breakdown_row, line, row->lines) {
		json_open(out, NULL, '{');
		json_integer(out, "bytes", (s64)line->bytes);
		json_frame(out, frames, "frame", line->stack ? line->stack->lead : NULL);
		g_string_append_c(out, '}');
	}
	g_string_append(out, "]}");
}

static void write_driver_users(GString *out, const struct snapshot *snapshot,
			       const struct gpu_account *gpu)
{
	g_autoptr(GArray) users = driver_users_of(snapshot, gpu);

	json_open(out, "driver_users", '[');
	array_for_each(const struct driver_user, user, users) {
		start_row(out, user->library, user->bytes);
		g_string_append_c(out, '}');
	}
	g_string_append_c(out, ']');
}

void json_ledger(GString *out, GHashTable *frame_cache, const struct snapshot *snapshot, u32 top)
{
	g_autoptr(GArray) accounts = breakdowns_list(snapshot, top);

	json_open(out, "ledger", '[');
	array_for_each(const struct breakdown, account, accounts) {
		json_open(out, NULL, '{');
		json_integer(out, "pid", account->pid);
		json_literal(out, "on_device", account->gpu ? "true" : "false");
		json_device(out, account->gpu ? account->gpu->device : UNKNOWN);
		json_integer(out, "bytes", account->bytes);
		json_open(out, "pools", '[');
		array_for_each(const struct breakdown_row, pool, account->pools) {
			start_row(out, pool->name, (s64)pool->bytes);
			g_string_append_c(out, '}');
		}
		g_string_append_c(out, ']');
		json_open(out, "owners", '[');
		array_for_each(const struct breakdown_row, owner, account->owners)
			write_owner(out, frame_cache, owner);
		g_string_append_c(out, ']');
		if (account->gpu)
			write_driver_users(out, snapshot, account->gpu);
		g_string_append_c(out, '}');
	}
	g_string_append_c(out, ']');
}
