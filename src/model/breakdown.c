/* Builds the breakdown: splits each total by pool and by owner, and each owner by source line. */
#include "model/breakdown.h"

#include "model/censuses.h"
#include "model/field_tables.h"

static void add_row(GArray *rows, struct breakdown_row row)
{
	if (row.bytes >= 1)
		g_array_append_val(rows, row);
}

/*
 * Makes the rows sum to `total_bytes`. They are estimates or older than the total, so they are
 * scaled down if they exceed it. Any remainder gets an unnamed row.
 */
static void balance(GArray *rows, s64 total_bytes)
{
	double sum_bytes = 0;
	s64 rest_bytes = total_bytes;

	array_for_each(const struct breakdown_row, row, rows)
		sum_bytes += row->bytes;
	array_for_each(struct breakdown_row, row, rows) {
		s64 bytes = (s64)(row->bytes * MIN((double)total_bytes / sum_bytes, 1));

		row->bytes = (double)MIN(bytes, rest_bytes);
		rest_bytes -= (s64)row->bytes;
	}
	add_row(rows, (struct breakdown_row){.bytes = (double)rest_bytes});
}

/* Whether a holder's path is the owner's name, or that name followed by an attribute or index. */
static bool is_within(const char *path, const struct census_owner *owner)
{
	size_t length = strlen(owner->name);

	return path && g_str_has_prefix(path, owner->name) && strchr(".[", path[length]);
}

/* Returns the row of the owner whose name is the longest prefix of `path`, or NULL. */
static struct breakdown_row *owner_of(const GArray *rows, const char *path)
{
	struct breakdown_row *best = NULL;

	array_for_each(struct breakdown_row, row, rows)
		if (row->owner && is_within(path, row->owner) &&
		    (!best || strlen(row->name) > strlen(best->name)))
			best = row;
	return best;
}

/* A holder with no length to follow, such as an autograd graph, is judged by its finding. */
static bool is_still_growing(const struct snapshot *snapshot, const struct holder *holder)
{
	array_for_each(const struct finding, finding, snapshot->findings)
		if (finding->pid == holder->pid && finding->growth_bytes_per_s > 0 &&
		    !finding->ended && !g_strcmp0(finding->holder, holder->name))
			return true;
	return holder->growth_items_per_s > 0;
}

static GArray *list_owners(const struct snapshot *snapshot, const struct breakdown *account,
			   u32 top)
{
	bool on_device = account->gpu;
	const struct census *census = censuses_find(snapshot, account->pid);
	GArray *rows = array_new(struct breakdown_row);

	if (!census)
		return rows;
	g_auto(OwnerListing) listing = censuses_list(snapshot, census, top, on_device);

	pointers_for_each(const struct census_owner, owner, listing.owners)
		if (!on_device || owner->device == account->gpu->device)
			add_row(rows,
				(struct breakdown_row){owner->name,
						       (double)(on_device ? owner->device_bytes
									  : owner->host_bytes),
						       .owner = owner});
	/*
	 * A holder that still grows is assumed to have kept its rate since the last census.
	 */
	array_for_each(const struct holder, holder, snapshot->holders) {
		struct breakdown_row *row =
			holder->pid == account->pid && is_still_growing(snapshot, holder)
				? owner_of(rows, holder->name)
				: NULL;
		double bytes_per_s =
			on_device ? holder->device_growth_bytes_per_s : holder->growth_bytes_per_s;

		if (row)
			row->bytes += MAX(bytes_per_s, 0) *
				      MAX(snapshot->elapsed_s - census->elapsed_s, 0);
	}
	return rows;
}

static GArray *list_lines(const struct snapshot *snapshot, const struct breakdown *account,
			  const struct breakdown_row *owner)
{
	GArray *rows = array_new(struct breakdown_row);

	array_for_each(const struct owner_line, line, snapshot->owner_lines)
		if (line->pid == account->pid && line->on_device == (account->gpu != NULL) &&
		    line->stack->lead && owner_of(account->owners, line->variable) == owner)
			add_row(rows, (struct breakdown_row){.bytes = (double)line->bytes,
							     .stack = line->stack});
	balance(rows, (s64)owner->bytes);
	return rows;
}

static int larger_first(const void *left, const void *right)
{
	return COMPARE(((const struct breakdown_row *)right)->bytes,
		       ((const struct breakdown_row *)left)->bytes);
}

static void add_kernel_line(struct breakdown_row *owner, s64 bytes, const struct stack *stack)
{
	owner->bytes = CLAMP(owner->bytes + (double)bytes, owner->bytes, FIELD_LIMIT);
	if (stack && stack->lead)
		add_row(owner->lines,
			(struct breakdown_row){.bytes = (double)bytes, .stack = stack});
}

/*
 * No total of a process includes kernel memory, so it is added to the breakdown here. If the kernel
 * layer is traced only briefly, its rows miss some memory, and the leak finding gives the size.
 */
static void add_kernel_memory(const struct snapshot *snapshot, struct breakdown *account, u32 top)
{
	struct breakdown_row owner = {"kernel memory", .lines = array_new(struct breakdown_row)};

	if (snapshot_process(snapshot, account->pid)->layers[LAYER_KERNEL].mode == MODE_WINDOWED) {
		array_for_each(const struct finding, finding, snapshot->findings)
			if (finding->kind == FINDING_LEAK && finding->cause == CAUSE_KERNEL &&
			    finding->pid == account->pid)
				add_kernel_line(&owner, finding->bytes, finding->stack);
	} else {
		array_for_each(const struct row, row, snapshot->rows)
			if (row->layer == LAYER_KERNEL && row->pid == account->pid)
				add_kernel_line(&owner, row->bytes, row->stack);
	}
	if (owner.bytes < 1) {
		g_array_unref(owner.lines);
		return;
	}
	g_array_sort(owner.lines, larger_first);
	g_array_set_size(owner.lines, MIN(owner.lines->len, top ?: owner.lines->len));
	balance(owner.lines, (s64)owner.bytes);
	account->bytes += (s64)owner.bytes;
	g_array_prepend_val(account->owners, owner);
	g_array_prepend_vals(account->pools,
			     &((struct breakdown_row){"kernel", .bytes = owner.bytes}), 1);
}

static void complete(const struct snapshot *snapshot, struct breakdown *account, u32 top)
{
	account->bytes = CLAMP(account->bytes, 0, (s64)FIELD_LIMIT);
	account->owners = list_owners(snapshot, account, top);
	balance(account->pools, account->bytes);
	balance(account->owners, account->bytes);
	array_for_each(struct breakdown_row, owner, account->owners)
		owner->lines = list_lines(snapshot, account, owner);
	if (!account->gpu && snapshot->layers & LAYER_BIT(LAYER_KERNEL))
		add_kernel_memory(snapshot, account, top);
}

static struct breakdown host_account(const struct process *process)
{
	struct breakdown account = {process->pid, .bytes = process_host_bytes(process),
				    .pools = array_new(struct breakdown_row)};

	for (int kind = MEMORY_HEAP; kind < MEMORY_FILE; kind++)
		add_row(account.pools,
			(struct breakdown_row){memory_kind_names[kind],
					       .bytes = (double)process->pool_bytes[kind]});
	return account;
}

static struct breakdown device_account(const struct gpu_account *gpu)
{
	const struct breakdown_row parts[] = {
		{"tensors", .bytes = (double)gpu->tensor_bytes},
		{"cache", .bytes = (double)gpu->cached_bytes - (double)MAX(gpu->unmapped_bytes, 0)},
		{"driver", .bytes = (double)gpu->driver_bytes},
	};
	struct breakdown account = {gpu->pid, gpu, gpu->nvml_bytes,
				    .pools = array_new(struct breakdown_row)};
	double sum_bytes = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
		add_row(account.pools, parts[i]);
		sum_bytes += MAX(parts[i].bytes, 0);
	}
	if (account.bytes == UNKNOWN)
		account.bytes = (s64)MIN(sum_bytes, FIELD_LIMIT);
	return account;
}

static void clear_account(void *data)
{
	struct breakdown *account = data;

	array_for_each(struct breakdown_row, owner, account->owners)
		g_array_unref(owner->lines);
	g_array_unref(account->owners);
	g_array_unref(account->pools);
}

GArray *breakdowns_list(const struct snapshot *snapshot, u32 top)
{
	GArray *accounts = array_new(struct breakdown);

	g_array_set_clear_func(accounts, clear_account);
	array_for_each(const struct process, process, snapshot->processes)
		g_array_append_vals(accounts, (struct breakdown[]){host_account(process)}, 1);
	array_for_each(const struct gpu_account, gpu, snapshot->gpu_accounts)
		g_array_append_vals(accounts, (struct breakdown[]){device_account(gpu)}, 1);
	array_for_each(struct breakdown, account, accounts)
		complete(snapshot, account, top);
	return accounts;
}
