/* Finds, copies and lists the censuses of a snapshot and their owners. */
#include "model/censuses.h"

#include "model/field_tables.h"

const struct census *censuses_find(const struct snapshot *snapshot, pid_t pid)
{
	array_for_each(const struct census, census, snapshot->censuses)
		if (census->pid == pid)
			return census;
	return NULL;
}

bool censuses_process_lives(const struct snapshot *snapshot, const struct census *census)
{
	const struct process *process = snapshot_process(snapshot, census->pid);

	return process && !process->exited;
}

static int by_size(const void *left, const void *right)
{
	const struct census *a = left, *b = right;

	return COMPARE(b->host_bytes + b->device_bytes, a->host_bytes + a->device_bytes);
}

void censuses_sort(struct snapshot *snapshot)
{
	g_array_sort(snapshot->censuses, by_size);
}

void censuses_translate(struct snapshot *snapshot, device_translator *translate, void *context)
{
	array_for_each(struct census_owner, owner, snapshot->owners)
		if (owner->device != UNKNOWN)
			owner->device = translate(context, owner->pid, owner->device);
	array_for_each(struct census_roles, roles, snapshot->census_roles)
		if (!roles->on_host)
			roles->device = translate(context, roles->pid, roles->device);
}

void censuses_copy(const struct snapshot *from, struct snapshot *to)
{
	g_array_append_vals(to->censuses, from->censuses->data, from->censuses->len);
	g_array_append_vals(to->census_roles, from->census_roles->data, from->census_roles->len);
	array_for_each(const struct census_owner, owner, from->owners) {
		struct census_owner copy = *owner;

		shape_copy_strings(&census_owner_shape, &copy, to);
		g_array_append_val(to->owners, copy);
	}
	array_for_each(const struct owner_line, line, from->owner_lines)
		snapshot_add_owner_line(to, line);
	array_for_each(const struct census_thread, thread, from->threads) {
		struct census_thread copy = *thread;

		shape_copy_strings(&census_thread_shape, &copy, to);
		shape_copy_strings(&statement_shape, &copy.at, to);
		g_array_append_val(to->threads, copy);
	}
	pointers_for_each(const char, note, from->notes)
		snapshot_note(to, "%s", note);
}

static int by_device_bytes(const void *left, const void *right)
{
	return COMPARE((*(const struct census_owner *const *)right)->device_bytes,
		       (*(const struct census_owner *const *)left)->device_bytes);
}

struct owner_listing censuses_list(const struct snapshot *snapshot, const struct census *census,
				   u32 top, bool on_device)
{
	struct owner_listing listing = {g_ptr_array_new(),
					census->host_bytes - census->unexplained_bytes,
					census->device_bytes - census->unexplained_device_bytes};

	array_for_each(const struct census_owner, owner, snapshot->owners)
		if (owner->pid == census->pid && (!on_device || owner->device_bytes))
			g_ptr_array_add(listing.owners, (void *)owner);
	if (on_device)
		g_ptr_array_sort(listing.owners, by_device_bytes);
	if (top && listing.owners->len > top)
		g_ptr_array_set_size(listing.owners, (int)top);
	pointers_for_each(const struct census_owner, owner, listing.owners) {
		listing.other_bytes -= owner->host_bytes;
		listing.other_device_bytes -= owner->device_bytes;
	}
	return listing;
}

struct owner_listing censuses_list_for(const struct snapshot *snapshot,
				       const struct finding *finding)
{
	const struct census *census = censuses_find(snapshot, finding->pid);

	if (!census || (finding->kind != FINDING_OOM_KILL && finding->kind != FINDING_GPU_OOM))
		return (struct owner_listing){.owners = g_ptr_array_new()};
	return censuses_list(snapshot, census, MAX_INCIDENT_OWNERS,
			     finding->kind == FINDING_GPU_OOM);
}

void owner_listing_clear(struct owner_listing *listing)
{
	g_ptr_array_unref(listing->owners);
}
