/* The HTML page's data for the chart of memory over one step, and for each peak's tables. */
#include "output/page_data.h"

#define MAX_PEAKS 32

static json_object *roles_new(const s64 role_bytes[TENSOR_ROLE_COUNT])
{
	json_object *object = json_object_new_object();

	for (int role = 0; role < TENSOR_ROLE_COUNT; role++)
		page_put_integer(object, tensor_role_names[role], role_bytes[role]);
	return object;
}

static void put_line(json_object *object, const struct frame *frame)
{
	if (frame)
		page_put_statement(object, "at",
				   &(struct statement){frame->file, frame->function, frame->source,
						       frame->line});
}

static void put_items(json_object *object, const struct snapshot *snapshot, u32 peak)
{
	json_object *moments = page_put(object, "moments", json_object_new_array());
	json_object *modules = page_put(object, "modules", json_object_new_array());
	json_object *largest = page_put(object, "largest", json_object_new_array());
	json_object *remedies = page_put(object, "remedies", json_object_new_array());

	array_for_each(const struct peak_moment, moment, snapshot->peak_moments)
		if (moment->peak == peak)
			json_object_array_add(moments, roles_new(moment->role_bytes));
	array_for_each(const struct peak_part, part, snapshot->peak_parts) {
		if (part->peak != peak)
			continue;
		json_object *item =
			page_append_object(part->kind == PEAK_MODULE ? modules : largest);

		page_put_text(item, "name", part->operation ?: part->name);
		page_put_text(item, "role", tensor_role_names[part->role]);
		page_put_integer(item, "bytes", part->bytes);
		put_line(item, model_line(part->stack));
	}
	array_for_each(const struct remedy, remedy, snapshot->remedies) {
		if (remedy->peak != peak)
			continue;
		json_object *item = page_append_object(remedies);

		page_put_text(item, "text", remedy->text);
		page_put_integer(item, "bytes", remedy->saves_bytes);
		put_line(item, remedy_line(remedy));
	}
}

void page_put_peaks(json_object *page, const struct snapshot *snapshot)
{
	json_object *list = page_put(page, "peaks", json_object_new_array());

	for (u32 i = 0; i < MIN(snapshot->peaks->len, MAX_PEAKS); i++) {
		const struct peak *peak = &g_array_index(snapshot->peaks, struct peak, i);
		json_object *object = page_append_object(list);

		page_put_integer(object, "pid", peak->pid);
		page_put_integer(object, "device", peak->device);
		page_put_flag(object, "on_host", peak->on_host);
		page_put_flag(object, "is_failure", peak->is_failure);
		page_put_integer(object, "bytes", peak->bytes);
		page_put_known(object, "room", peak->room_bytes);
		page_put_known(object, "unknown", peak->unknown_bytes);
		if (peak->batch_times > 1)
			page_put_real(object, "batch_times", peak->batch_times);
		page_put(object, "roles", roles_new(peak->role_bytes));
		put_items(object, snapshot, i);
	}
	if (snapshot->peaks->len > MAX_PEAKS)
		page_put_integer(json_object_object_get(page, "omitted"), "peaks",
				 snapshot->peaks->len - MAX_PEAKS);
}
