/* The HTML page's data for censuses, their owners and the breakdown of each process's memory. */
#include "model/breakdown.h"
#include "model/censuses.h"
#include "output/page_data.h"

#define MAX_CENSUSES 16
#define MAX_ACCOUNTS 32
#define MAX_OWNERS 200

void page_put_statement(json_object *parent, const char *key, const struct statement *statement)
{
	if (!statement->file)
		return;
	json_object *object = page_put(parent, key, json_object_new_object());

	page_put_text(object, "file", statement->file);
	page_put_integer(object, "line", statement->line);
	page_put_text(object, "name", statement->function);
	page_put_text(object, "source", statement->source);
}

static void put_list(json_object *parent, const char *key, const char *list, const char *separator)
{
	g_auto(GStrv) items = g_strsplit(list ?: "", LIST_SEPARATOR, -1);
	g_autofree char *joined = g_strjoinv(separator, items);

	if (list)
		page_put_text(parent, key, joined);
}

static void put_owner(json_object *object, const struct census_owner *owner)
{
	page_put_text(object, "kind", owner_kind_names[owner->kind]);
	page_put_text(object, "name", owner->name);
	page_put_text(object, "contents", owner->contents);
	put_list(object, "shared_with", owner->shared_with, ", ");
	put_list(object, "release", owner->release, "\n");
	if (owner->estimated)
		page_put_integer(object, "error", owner->error_bytes);
	page_put_integer(object, "host", owner->host_bytes);
	page_put_integer(object, "gpu", owner->device_bytes);
	if (owner->retained_bytes != UNKNOWN)
		page_put_integer(object, "retained",
				 owner->retained_bytes + owner->retained_device_bytes);
}

void page_put_owners(json_object *parent, const GPtrArray *owners)
{
	json_object *list = page_put(parent, "owners", json_object_new_array());

	pointers_for_each(const struct census_owner, owner, owners)
		put_owner(page_append_object(list), owner);
}

void page_append_census(json_object *list, const struct snapshot *snapshot,
			const struct census *census, u32 most_owners)
{
	g_auto(OwnerListing) listing = censuses_list(snapshot, census, most_owners, false);
	json_object *object = page_append_object(list);

	page_put_integer(object, "pid", census->pid);
	page_put_real(object, "t", census->elapsed_s);
	page_put_flag(object, "partial", census->partial);
	page_put_integer(object, "host", census->host_bytes);
	page_put_integer(object, "gpu", census->device_bytes);
	page_put_integer(object, "unexplained_host", census->unexplained_bytes);
	page_put_integer(object, "unexplained_gpu", census->unexplained_device_bytes);
	page_put_owners(object, listing.owners);
}

static void put_rows(json_object *parent, const char *key, struct page_stacks *stacks,
		     const GArray *rows)
{
	json_object *list = page_put(parent, key, json_object_new_array());

	array_for_each(const struct breakdown_row, row, rows) {
		json_object *object = page_append_object(list);

		if (row->owner)
			put_owner(object, row->owner);
		page_put_text(object, "name", row->name);
		page_put_integer(object, "bytes", (s64)row->bytes);
		page_put_stack(stacks, object, row->stack);
		if (row->lines)
			put_rows(object, "lines", stacks, row->lines);
	}
}

static bool has_finding(const struct snapshot *snapshot, const struct breakdown *account)
{
	array_for_each(const struct finding, finding, snapshot->findings)
		if (finding->pid == account->pid && finding_needs_action(finding))
			return true;
	return false;
}

static int by_interest(const void *left, const void *right, void *snapshot)
{
	const struct breakdown *a = left, *b = right;

	return COMPARE(has_finding(snapshot, b), has_finding(snapshot, a))
		       ?: COMPARE(b->bytes, a->bytes);
}

static void append_account(json_object *list, struct page_stacks *stacks,
			   const struct snapshot *snapshot, const struct breakdown *account)
{
	const struct census *census = censuses_find(snapshot, account->pid);
	json_object *object = page_append_object(list);

	page_put_integer(object, "pid", account->pid);
	page_put_integer(object, "bytes", account->bytes);
	if (account->gpu)
		page_put_integer(object, "device", account->gpu->device);
	if (census) {
		page_put_real(object, "t", census->elapsed_s);
		page_put_flag(object, "partial", census->partial);
	}
	put_rows(object, "pools", stacks, account->pools);
	put_rows(object, "owners", stacks, account->owners);
}

void page_put_ledger(json_object *page, struct page_stacks *stacks, const struct snapshot *snapshot)
{
	g_autoptr(GArray) accounts = breakdowns_list(snapshot, MAX_OWNERS);
	json_object *list = page_put(page, "ledger", json_object_new_array());
	json_object *ended = page_put(page, "last_censuses", json_object_new_array());
	u32 count = 0;

	g_array_sort_with_data(accounts, by_interest, (void *)snapshot);
	array_for_each(const struct breakdown, account, accounts) {
		const struct process *process = snapshot_process(snapshot, account->pid);

		if (process && !process->exited && account->bytes && count++ < MAX_ACCOUNTS)
			append_account(list, stacks, snapshot, account);
	}
	if (count > MAX_ACCOUNTS)
		page_put_integer(json_object_object_get(page, "omitted"), "accounts",
				 count - MAX_ACCOUNTS);
	array_for_each(const struct census, census, snapshot->censuses)
		if (!censuses_process_lives(snapshot, census) &&
		    json_object_array_length(ended) < MAX_CENSUSES)
			page_append_census(ended, snapshot, census, MAX_OWNERS);
}
