/* Sums each rank's processes, and reads and writes sets of ranks. */
#include "model/ranks.h"

#include "model/filter_and_sort.h"

/* Limits how many ranks a set expands to, because its text may come from an untrusted file. */
#define MAX_SET_SIZE (1 << 16)

static int by_job_and_number(const void *left, const void *right)
{
	const struct process *a = ((const struct rank *)left)->process;
	const struct process *b = ((const struct rank *)right)->process;

	return strcmp(a->job, b->job) ?: COMPARE(a->rank, b->rank);
}

GArray *ranks_list(const struct snapshot *snapshot)
{
	GArray *ranks = array_new(struct rank);
	g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL);

	array_for_each(const struct process, process, snapshot->processes)
		if (process->is_rank)
			g_array_append_val(ranks, (struct rank){.process = process});
	if (!ranks->len)
		return ranks;
	g_array_sort(ranks, by_job_and_number);
	array_for_each(struct rank, rank, ranks)
		g_hash_table_insert(by_pid, GINT_TO_POINTER(rank->process->pid), rank);
	/* `snapshot->processes` lists parents before their children. */
	array_for_each(const struct process, process, snapshot->processes) {
		struct rank *rank = g_hash_table_lookup(
			by_pid,
			GINT_TO_POINTER(process->is_rank ? process->pid : process->parent_pid));

		if (!rank)
			continue;
		g_hash_table_insert(by_pid, GINT_TO_POINTER(process->pid), rank);
		rank->bytes[ON_HOST] =
			view_add(rank->bytes[ON_HOST], MAX(process_host_bytes(process), 0));
	}
	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts) {
		struct rank *rank = g_hash_table_lookup(by_pid, GINT_TO_POINTER(account->pid));

		if (rank)
			rank->bytes[ON_GPUS] =
				view_add(rank->bytes[ON_GPUS], gpu_account_bytes(account));
	}
	return ranks;
}

u32 ranks_in_job(const GArray *ranks, u32 first)
{
	const struct rank *all = (const void *)ranks->data;
	u32 end = first;

	while (end < ranks->len && g_str_equal(all[end].process->job, all[first].process->job))
		end++;
	return end - first;
}

static int by_size(const void *left, const void *right)
{
	return COMPARE(*(const s64 *)left, *(const s64 *)right);
}

s64 ranks_median_bytes(const struct rank *ranks, u32 count, enum memory_place place)
{
	g_autoptr(GArray) sizes = array_new(s64);

	for (u32 i = 0; i < count; i++)
		g_array_append_vals(sizes, &ranks[i].bytes[place], 1);
	g_array_sort(sizes, by_size);
	return count ? g_array_index(sizes, s64, (count - 1) / 2) : 0;
}

bool finding_applies_to(const struct finding *finding, const struct process *process)
{
	if (finding->pid == process->pid)
		return true;
	if (!process->is_rank || g_strcmp0(finding->job, process->job))
		return false;
	g_autoptr(GArray) numbers = rank_set_parse(finding->ranks);

	array_for_each(const s32, number, numbers)
		if (*number == process->rank && numbers->len > 1)
			return true;
	return false;
}

GArray *rank_set_parse(const char *text)
{
	GArray *numbers = array_new(s32);

	while (text && g_ascii_isdigit(*text)) {
		char *end;
		u64 number = g_ascii_strtoull(text, &end, 10);
		u64 last = *end == '-' ? g_ascii_strtoull(end + 1, &end, 10) : number;

		for (; number <= MIN(last, MAX_RANK) && numbers->len < MAX_SET_SIZE; number++)
			g_array_append_val(numbers, (s32){(s32)number});
		text = end + (*end == ',');
	}
	return numbers;
}

static int by_number(const void *left, const void *right)
{
	return COMPARE(*(const s32 *)left, *(const s32 *)right);
}

char *rank_set_format(GArray *numbers)
{
	GString *text = g_string_new(NULL);

	g_array_sort(numbers, by_number);
	const s32 *all = (const void *)numbers->data;

	for (u32 first = 0, last; first < numbers->len; first = last + 1) {
		for (last = first; last + 1 < numbers->len && all[last + 1] - all[last] <= 1;)
			last++;
		g_string_append_printf(text, "%s%d", first ? "," : "", all[first]);
		if (all[last] != all[first])
			g_string_append_printf(text, "-%d", all[last]);
	}
	return g_string_free(text, FALSE);
}
