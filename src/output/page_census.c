/* The page's censuses, and what it says of holders. */
#include "model/censuses.h"
#include "output/page_data.h"

#define MAX_CENSUSES 16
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

void page_put_owners(json_object *parent, const GPtrArray *owners)
{
	json_object *list = page_put(parent, "owners", json_object_new_array());

	pointers_for_each(const struct census_owner, owner, owners) {
		json_object *object = page_append_object(list);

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
}

void page_append_census(json_object *list, const struct snapshot *snapshot,
			const struct census *census, u32 most_owners)
{
	g_auto(OwnerListing) listing = censuses_list(snapshot, census, most_owners, false);
	json_object *object = page_append_object(list);

	page_put_integer(object, "pid", census->pid);
	page_put_real(object, "t", census->elapsed_s);
	page_put_flag(object, "lives", censuses_process_lives(snapshot, census));
	page_put_flag(object, "partial", census->partial);
	page_put_integer(object, "host", census->host_bytes);
	page_put_integer(object, "gpu", census->device_bytes);
	page_put_integer(object, "unexplained_host", census->unexplained_bytes);
	page_put_integer(object, "unexplained_gpu", census->unexplained_device_bytes);
	page_put_owners(object, listing.owners);
}

void page_put_censuses(json_object *page, const struct snapshot *snapshot)
{
	json_object *list = page_put(page, "censuses", json_object_new_array());

	for (u32 i = 0; i < MIN(snapshot->censuses->len, MAX_CENSUSES); i++)
		page_append_census(list, snapshot,
				   &g_array_index(snapshot->censuses, struct census, i),
				   MAX_OWNERS);
	if (snapshot->censuses->len > MAX_CENSUSES)
		page_put_integer(json_object_object_get(page, "omitted"), "censuses",
				 snapshot->censuses->len - MAX_CENSUSES);
}
