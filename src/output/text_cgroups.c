/* The text report's table of containers. */
#include <math.h>

#include "base/text.h"
#include "output/display_names.h"
#include "output/text_sections.h"
#include "output/text_table.h"

enum column {
	COLUMN_NAME,
	COLUMN_USER,
	COLUMN_MEMORY,
	COLUMN_GPU,
	COLUMN_GROWTH,
	COLUMN_FULL,
	COLUMN_VERDICT,
	COLUMN_COUNT,
};

struct entry {
	const struct cgroup *cgroup;
	u32 position; /* the index of its first finding; the number of findings if it has none */
};

static const struct text_column columns[COLUMN_COUNT] = {
	{"container", .may_shrink = true},
	{"user", .may_go = true},
	{"memory/limit", .is_numeric = true},
	{"GPU: memory", .is_numeric = true, .may_shrink = true},
	{"growth", .is_numeric = true},
	{"full in", .is_numeric = true},
	{"verdict", .takes_style = true},
};

/* Arrays of struct gpu_account, by the path of their process's cgroup. */
static GHashTable *accounts_by_cgroup(const struct snapshot *snapshot)
{
	GHashTable *accounts =
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_array_unref);

	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts) {
		const struct process *process = snapshot_process(snapshot, account->pid);

		if (!process || !process->cgroup)
			continue;
		if (!g_hash_table_contains(accounts, process->cgroup))
			g_hash_table_insert(accounts, (void *)process->cgroup,
					    array_new(struct gpu_account));
		g_array_append_vals(g_hash_table_lookup(accounts, process->cgroup), account, 1);
	}
	return accounts;
}

/* "1.04/4.00 GiB" where the two have the same unit. */
static void describe_usage(GString *out, const struct cgroup *cgroup)
{
	struct short_text limit = format_size(cgroup->limit_bytes);
	const char *unit = limit.text + strcspn(limit.text, " ");

	g_string_append(
		out, cgroup->usage_bytes == UNKNOWN ? "?" : format_size(cgroup->usage_bytes).text);
	if (cgroup->limit_bytes != UNKNOWN && g_str_has_suffix(out->str, unit))
		g_string_truncate(out, out->len - strlen(unit));
	g_string_append_printf(out, "/%s", cgroup->limit_bytes == UNKNOWN ? "none" : limit.text);
}

static struct entry entry_of(const struct snapshot *snapshot, const struct cgroup *cgroup)
{
	const struct finding *findings = (const void *)snapshot->findings->data;
	struct entry entry = {.cgroup = cgroup};

	while (entry.position < snapshot->findings->len &&
	       g_strcmp0(findings[entry.position].cgroup, cgroup->path) != 0)
		entry.position++;
	return entry;
}

static int most_pressing_first(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return COMPARE(a->position, b->position)
		       ?: COMPARE(b->cgroup->usage_bytes, a->cgroup->usage_bytes);
}

static void add_row(struct text_table *table, const struct snapshot *snapshot,
		    const struct entry *entry, GHashTable *accounts)
{
	const struct cgroup *cgroup = entry->cgroup;
	const struct finding *finding =
		entry->position < snapshot->findings->len
			? &g_array_index(snapshot->findings, struct finding, entry->position)
			: NULL;
	GString **cells = text_table_add_row(table, finding ? STYLE_CAUTION : STYLE_PLAIN);

	describe_cgroup(cells[COLUMN_NAME], snapshot, cgroup->path);
	text_append_printable(cells[COLUMN_USER], cgroup->user ?: "");
	describe_usage(cells[COLUMN_MEMORY], cgroup);
	describe_gpus(cells[COLUMN_GPU], g_hash_table_lookup(accounts, cgroup->path ?: ""));
	if (fabs(cgroup->growth_bytes_per_s) >= 1)
		g_string_printf(cells[COLUMN_GROWTH], "%s%s",
				cgroup->growth_bytes_per_s > 0 ? "+" : "",
				format_rate(cgroup->growth_bytes_per_s).text);
	if (cgroup->seconds_to_limit >= 0)
		g_string_append(cells[COLUMN_FULL], format_duration(cgroup->seconds_to_limit).text);
	g_string_append(cells[COLUMN_VERDICT], finding ? finding_kind_names[finding->kind]
					       : snapshot->still_watching ? "watching"
									  : "ok");
}

void text_containers(struct text_report *report)
{
	const struct snapshot *snapshot = report->snapshot;
	struct screen *screen = &report->screen;
	g_autoptr(GArray) entries = array_new(struct entry);

	if (!snapshot->by_container || !snapshot->cgroups->len)
		return;

	g_autoptr(GHashTable) accounts = accounts_by_cgroup(snapshot);
	struct text_table table = text_table_of(columns, COLUMN_COUNT);

	array_for_each(const struct cgroup, cgroup, snapshot->cgroups) {
		struct entry entry = entry_of(snapshot, cgroup);

		g_array_append_val(entries, entry);
	}
	g_array_sort(entries, most_pressing_first);
	if (entries->len - 1 > report->detail->list_items)
		g_array_set_size(entries, report->detail->list_items);
	array_for_each(const struct entry, entry, entries)
		add_row(&table, snapshot, entry, accounts);
	text_table_write(&table, screen);
	if (entries->len < snapshot->cgroups->len) {
		screen_styled(screen, STYLE_DIM, "and %u more",
			      snapshot->cgroups->len - entries->len);
		screen_end(screen);
		report->marks |= MARK_FOLDED_ROWS;
	}
	text_gap(report);
}
