/* Checks the fields of a JSON report, and fills a snapshot from them. */
#include "record/snapshot_from_json.h"

#include <math.h>

#include "model/filter_and_sort.h"
#include "model/ranks.h"
#include "record/sections.h"

#define MOST_JSON_NOTES 1024
#define MOST_JSON_PEAKS 4096
#define MOST_LIST_ITEMS 16
#define MOST_CENSUS_ITEMS (1 << 16)

struct json_parser {
	struct snapshot *snapshot;
	struct catalog *catalog;
};

/* Returns NULL unless the member exists and has that type. */
static json_object *member(json_object *object, const char *key, json_type type)
{
	json_object *value = NULL;

	json_object_object_get_ex(object, key, &value);
	return json_object_is_type(value, type) ? value : NULL;
}

static const char *text_member(json_object *object, const char *key)
{
	return json_object_get_string(member(object, key, json_type_string));
}

static bool flag_member(json_object *object, const char *key)
{
	return json_object_get_boolean(member(object, key, json_type_boolean));
}

static u32 length_of(json_object *array, u32 most)
{
	return array ? MIN(json_object_array_length(array), most) : 0;
}

/*
 * Reads a JSON number, or a string that holds one, as some tools write. Returns NaN for anything
 * else.
 */
static double number_of(json_object *value)
{
	if (json_object_is_type(value, json_type_int) ||
	    json_object_is_type(value, json_type_double))
		return json_object_get_double(value);
	if (!json_object_is_type(value, json_type_string))
		return NAN;

	const char *text = json_object_get_string(value);
	char *end;
	double number = g_ascii_strtod(text, &end);

	return *text && !*end ? number : NAN;
}

/* Leaves the field unchanged if the member is absent or not a number. The latter adds a note. */
static void read_number(json_object *object, const struct field *field, void *item,
			struct snapshot *owner)
{
	json_object *value = NULL;
	bool present = json_object_object_get_ex(object, field->name, &value);
	double number = number_of(value) * (double)field_scale(field);

	if (field->type == FIELD_U64 && json_object_is_type(value, json_type_int))
		field_set_number(field, item, (s64)json_object_get_uint64(value));
	else if (fabs(number) <= FIELD_LIMIT)
		field_set_number(field, item, llround(number));
	else if (owner && present && (value || !(field->optional || field->zero_is_unknown)))
		snapshot_note(owner,
			      "a value of \"%s\" in the file is not a valid number, and is ignored",
			      field->name);
}

static const char *read_list(json_object *array, struct snapshot *owner)
{
	g_autoptr(GString) joined = g_string_new(NULL);

	for (u32 i = 0; i < length_of(array, MOST_LIST_ITEMS); i++)
		g_string_append_printf(joined, "%s%s", i ? LIST_SEPARATOR : "",
				       json_object_get_string(json_object_array_get_idx(array, i))
					       ?: "");
	return joined->len ? snapshot_string(owner, joined->str) : NULL;
}

static const char *read_rank_set(json_object *array, struct snapshot *owner)
{
	g_autoptr(GArray) numbers = array_new(s32);

	for (u32 i = 0; i < length_of(array, MAX_RANK); i++) {
		s32 number = json_object_get_int(json_object_array_get_idx(array, i));

		if (number >= 0 && number <= MAX_RANK)
			g_array_append_val(numbers, number);
	}
	g_autofree char *text = rank_set_format(numbers);

	return numbers->len ? snapshot_string(owner, text) : NULL;
}

/* Strings are copied into `owner`, unless that is NULL. */
static void read_field(json_object *object, const struct field *field, void *item,
		       struct snapshot *owner)
{
	const char *text = text_member(object, field->name);

	if (field->is_list || field->is_rank_set)
		field_set_pointer(field, item,
				  (field->is_list ? read_list : read_rank_set)(
					  member(object, field->name, json_type_array), owner));
	else if (field->type == FIELD_STRING)
		field_set_pointer(field, item, owner ? snapshot_string(owner, text) : text);
	else if (field->type == FIELD_ENUM)
		field_set_number(field, item,
				 name_index(field->names, (int)field->name_count, text));
	else if (field->type == FIELD_BOOL)
		field_set_number(field, item, flag_member(object, field->name));
	else
		read_number(object, field, item, owner);
}

static void read_fields(json_object *object, const struct shape *shape, void *item,
			struct snapshot *owner)
{
	for (EACH_FIELD(field, shape))
		if (!field->internal && field->type != FIELD_STACK)
			read_field(object, field, item, owner);
}

static const struct stack *read_stack(const struct json_parser *parser, json_object *object)
{
	json_object *array = member(object, "frames", json_type_array);
	const struct frame *frames[MOST_STACK_DEPTH];
	u32 depth = length_of(array, MOST_STACK_DEPTH);

	for (u32 i = 0; i < depth; i++) {
		json_object *frame = json_object_array_get_idx(array, i);
		struct frame draft = {0};

		read_fields(frame, &frame_shape, &draft, NULL);
		frames[i] = catalog_frame(parser->catalog, &draft);
	}
	return catalog_stack(parser->catalog, frames, depth, flag_member(object, "truncated"));
}

static void finish_row(const struct json_parser *parser, json_object *object, struct row *row)
{
	row->stack = read_stack(parser, object);
	row->on_device |= row->layer == LAYER_GPU || row->device != UNKNOWN;
}

static void finish_listed_row(const struct json_parser *parser, json_object *object, void *item,
			      u32 index)
{
	json_object *array = member(object, "allocations", json_type_array);
	GArray *blocks = parser->snapshot->blocks;
	u32 count = length_of(array, sections[SECTION_BLOCKS].most_items - blocks->len);

	finish_row(parser, object, item);
	for (u32 i = 0; i < count; i++) {
		struct block block = {.row = index};

		read_fields(json_object_array_get_idx(array, i), &block_shape, &block,
			    parser->snapshot);
		g_array_append_val(blocks, block);
	}
}

static void finish_process(json_object *object, struct process *process)
{
	json_object *layers = member(object, "layers", json_type_object);

	for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
		read_fields(member(layers, layer_names[layer], json_type_object),
			    &layer_state_shape, &process->layers[layer], NULL);
}

static void read_statement(const struct json_parser *parser, json_object *object, const char *key,
			   struct statement *out)
{
	read_fields(member(object, key, json_type_object), &statement_shape, out, parser->snapshot);
}

static void finish_holder(const struct json_parser *parser, json_object *object,
			  struct holder *holder)
{
	read_statement(parser, object, "kept_at", &holder->kept_at);
	read_statement(parser, object, "cleared_at", &holder->cleared_at);
}

static void finish_census(const struct json_parser *parser, json_object *object,
			  const struct census *census)
{
	json_object *owners = member(object, "owners", json_type_array);
	json_object *threads = member(object, "threads", json_type_array);
	struct snapshot *snapshot = parser->snapshot;

	for (u32 i = 0, count = length_of(owners, MOST_CENSUS_ITEMS - snapshot->owners->len);
	     i < count; i++) {
		struct census_owner owner;

		shape_reset(&census_owner_shape, &owner);
		read_fields(json_object_array_get_idx(owners, i), &census_owner_shape, &owner,
			    snapshot);
		owner.pid = census->pid;
		g_array_append_val(snapshot->owners, owner);
	}
	for (u32 i = 0, count = length_of(threads, MOST_CENSUS_ITEMS - snapshot->threads->len);
	     i < count; i++) {
		struct census_thread thread = {.pid = census->pid};

		read_fields(json_object_array_get_idx(threads, i), &census_thread_shape, &thread,
			    snapshot);
		read_statement(parser, json_object_array_get_idx(threads, i), "at", &thread.at);
		g_array_append_val(snapshot->threads, thread);
	}
}

static void finish_gpu(const struct json_parser *parser, json_object *object, u32 index)
{
	json_object *tenants = member(object, "tenants", json_type_array);
	struct snapshot *snapshot = parser->snapshot;

	for (u32 i = 0, count = length_of(tenants, MOST_CENSUS_ITEMS - snapshot->gpu_tenants->len);
	     i < count; i++) {
		struct gpu_tenant tenant;

		shape_reset(&gpu_tenant_shape, &tenant);
		read_fields(json_object_array_get_idx(tenants, i), &gpu_tenant_shape, &tenant,
			    snapshot);
		tenant.gpu = index;
		g_array_append_val(snapshot->gpu_tenants, tenant);
	}
}

/* Returns a stack whose only frame is the object's "frame" member; NULL if it has none. */
static const struct stack *read_line(const struct json_parser *parser, json_object *object)
{
	struct frame draft = {0};

	if (!member(object, "frame", json_type_object))
		return NULL;
	read_fields(member(object, "frame", json_type_object), &frame_shape, &draft, NULL);
	const struct frame *frame = catalog_frame(parser->catalog, &draft);

	return catalog_stack(parser->catalog, &frame, 1, false);
}

static void read_peak_parts(const struct json_parser *parser, json_object *array,
			    enum peak_part_kind kind)
{
	for (u32 i = 0; i < length_of(array, MOST_LIST_ITEMS); i++) {
		json_object *object = json_object_array_get_idx(array, i);
		struct peak_part part = {parser->snapshot->peaks->len, .kind = kind};

		read_fields(object, &peak_part_shape, &part, parser->snapshot);
		part.stack = kind == PEAK_TENSORS ? read_stack(parser, object) : NULL;
		g_array_append_val(parser->snapshot->peak_parts, part);
	}
}

static void read_peak(const struct json_parser *parser, json_object *object, bool is_failure)
{
	json_object *remedies = member(object, "remedies", json_type_array);
	struct snapshot *snapshot = parser->snapshot;
	struct peak peak;

	if (!json_object_is_type(object, json_type_object) ||
	    snapshot->peaks->len >= MOST_JSON_PEAKS)
		return;
	shape_reset(&peak_shape, &peak);
	read_fields(object, &peak_shape, &peak, snapshot);
	peak.is_failure = is_failure;
	for (int role = 0; role < TENSOR_ROLE_COUNT; role++)
		read_number(member(object, "roles", json_type_object),
			    &(struct field){tensor_role_names[role], .type = FIELD_S64},
			    &peak.role_bytes[role], snapshot);
	read_peak_parts(parser, member(object, "modules", json_type_array), PEAK_MODULE);
	read_peak_parts(parser, member(object, "largest", json_type_array), PEAK_TENSORS);
	for (u32 i = 0; i < length_of(remedies, MOST_LIST_ITEMS); i++) {
		struct remedy remedy = {
			snapshot->peaks->len,
			.stack = read_line(parser, json_object_array_get_idx(remedies, i))};

		read_fields(json_object_array_get_idx(remedies, i), &remedy_shape, &remedy,
			    snapshot);
		g_array_append_val(snapshot->remedies, remedy);
	}
	g_array_append_val(snapshot->peaks, peak);
}

static void finish_finding(const struct json_parser *parser, json_object *object,
			   struct finding *finding)
{
	json_object *array = member(object, "top_stacks", json_type_array);
	const struct stack *stack = read_stack(parser, object);

	read_statement(parser, object, "kept_at", &finding->kept_at);
	read_peak(parser, member(object, "peak", json_type_object), true);
	finding->stack = stack->depth || stack->truncated ? stack : NULL;
	finding->top_row_count = length_of(array, MAX_TOP_ROWS);
	for (u32 i = 0; i < finding->top_row_count; i++) {
		json_object *row = json_object_array_get_idx(array, i);

		shape_reset(&row_shape, &finding->top_rows[i]);
		read_fields(row, &row_shape, &finding->top_rows[i], parser->snapshot);
		finish_row(parser, row, &finding->top_rows[i]);
	}
}

/* Whether the value is an object whose enum values, such as layer or kind, this version knows. */
static bool is_understood(json_object *object, const struct shape *shape)
{
	for (EACH_FIELD(field, shape)) {
		const char *name = text_member(object, field->name);

		if (field->names && name &&
		    name_index(field->names, (int)field->name_count, name) < 0)
			return false;
	}
	return json_object_is_type(object, json_type_object);
}

static void read_array(const struct json_parser *parser, json_object *report,
		       const struct section *section)
{
	const struct shape *shape = section->shape;
	json_object *array = member(report,
				    shape == &row_shape      ? "stacks"
				    : shape == &census_shape ? "census"
							     : section->name,
				    json_type_array);
	u32 length = section_resize(section, parser->snapshot, length_of(array, UINT32_MAX)),
	    kept = 0;

	for (u32 i = 0; i < length; i++) {
		json_object *object = json_object_array_get_idx(array, i);
		void *item = section_item(section, parser->snapshot, kept);

		if (!is_understood(object, shape))
			continue;
		read_fields(object, shape, item, parser->snapshot);
		if (shape == &row_shape)
			finish_listed_row(parser, object, item, kept);
		else if (shape == &process_shape)
			finish_process(object, item);
		else if (shape == &finding_shape)
			finish_finding(parser, object, item);
		else if (shape == &holder_shape)
			finish_holder(parser, object, item);
		else if (shape == &census_shape)
			finish_census(parser, object, item);
		else if (shape == &gpu_shape)
			finish_gpu(parser, object, kept);
		kept++;
	}
	g_array_set_size(G_STRUCT_MEMBER(GArray *, parser->snapshot, section->array_offset), kept);
	if (kept < length)
		snapshot_note(parser->snapshot,
			      "%u %s in the file were not understood, and are left out",
			      length - kept, shape == &row_shape ? "stacks" : section->name);
}

/* JSON lists only the top stacks. One unlisted row for the rest keeps each layer's total right. */
static void read_total(struct snapshot *snapshot, json_object *object)
{
	int layer = name_index(layer_names, LAYER_COUNT, text_member(object, "layer"));
	struct row rest = {.pid = UNKNOWN, .device = UNKNOWN};

	if (layer < 0)
		return;
	read_field(object, shape_field(&row_shape, "bytes"), &rest, snapshot);
	read_field(object, shape_field(&row_shape, "count"), &rest, snapshot);

	struct total listed = view_total(snapshot, layer, &(struct view_options){0});

	rest.layer = layer;
	rest.bytes -= listed.bytes;
	rest.count -= listed.count;
	snapshot->layers |= LAYER_BIT(layer);
	if (rest.bytes > 0 || rest.count > 0)
		g_array_append_val(snapshot->rows, rest);
}

static s64 bytes_member(json_object *object)
{
	struct row row = {0};

	read_field(object, shape_field(&row_shape, "bytes"), &row, NULL);
	return row.bytes;
}

static void read_owner_lines(const struct json_parser *parser, json_object *owner,
			     struct owner_line line)
{
	json_object *lines = member(owner, "lines", json_type_array);

	line.variable = text_member(owner, "name");
	for (u32 i = 0,
		 count = length_of(lines, MOST_CENSUS_ITEMS - parser->snapshot->owner_lines->len);
	     i < count; i++) {
		json_object *object = json_object_array_get_idx(lines, i);

		line.stack = read_line(parser, object);
		if (!line.stack)
			continue;
		line.bytes = bytes_member(object);
		snapshot_add_owner_line(parser->snapshot, &line);
	}
}

/*
 * Reads the host's memory by kind, and the owners' source lines, from one account of the ledger.
 * The rest of the ledger is elsewhere in the report.
 */
static void read_ledger_account(const struct json_parser *parser, json_object *account)
{
	json_object *pools = member(account, "pools", json_type_array);
	json_object *owners = member(account, "owners", json_type_array);
	struct owner_line line = {.on_device = flag_member(account, "on_device")};

	read_field(account, shape_field(&owner_line_shape, "pid"), &line, NULL);
	struct process *process = (struct process *)snapshot_process(parser->snapshot, line.pid);

	for (u32 i = 0; process && i < length_of(pools, MEMORY_KIND_COUNT); i++) {
		json_object *pool = json_object_array_get_idx(pools, i);
		int kind =
			name_index(memory_kind_names, MEMORY_KIND_COUNT, text_member(pool, "name"));

		if (kind >= 0)
			process->pool_bytes[kind] = bytes_member(pool);
	}
	for (u32 i = 0; i < length_of(owners, MOST_CENSUS_ITEMS); i++)
		read_owner_lines(parser, json_object_array_get_idx(owners, i), line);
}

int stamp_from_json(json_object *report, struct stamp *stamp)
{
	double schema = number_of(json_object_object_get(report, "schema"));
	const char *text = text_member(report, "time");
	struct snapshot head = {0};

	if (schema > 1)
		return -EPROTONOSUPPORT;
	if (schema != 1 || !text || !g_str_is_ascii(text))
		return -EAGAIN;

	g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
	g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, utc);

	if (!time)
		return -EAGAIN;
	read_fields(report, &snapshot_shape, &head, NULL);
	*stamp = (struct stamp){g_date_time_to_unix(time) * 1000, head.elapsed_s};
	return 0;
}

static bool is_read_with_its_owner(const struct shape *shape)
{
	return shape == &block_shape || shape == &census_owner_shape ||
	       shape == &census_thread_shape || shape == &peak_shape || shape == &peak_part_shape ||
	       shape == &remedy_shape || shape == &gpu_tenant_shape;
}

struct snapshot *snapshot_from_json(json_object *report, struct catalog *catalog)
{
	json_object *totals = member(report, "totals", json_type_array);
	json_object *notes = member(report, "notes", json_type_array);
	json_object *ledger = member(report, "ledger", json_type_array);
	json_object *peaks = member(report, "peaks", json_type_array);
	struct stamp stamp;

	if (stamp_from_json(report, &stamp))
		return NULL;

	struct snapshot *snapshot = snapshot_new();
	const struct json_parser parser = {snapshot, catalog};

	snapshot->unix_time_ms = stamp.unix_time_ms;
	snapshot->account.known = member(report, "account", json_type_object);
	read_fields(report, &snapshot_shape, snapshot, snapshot);
	for (u32 i = 0; i < length_of(notes, MOST_JSON_NOTES); i++)
		snapshot_note(snapshot, "%s",
			      json_object_get_string(json_object_array_get_idx(notes, i)) ?: "");
	for (const struct section *section = sections + 1; section < sections + SECTION_COUNT;
	     section++) {
		if (section->place == PLACE_SNAPSHOT)
			read_fields(member(report, section->name, json_type_object), section->shape,
				    section_item(section, snapshot, 0), snapshot);
		else if (section->place == PLACE_ARRAY && !is_read_with_its_owner(section->shape))
			read_array(&parser, report, section);
	}
	for (u32 i = 0; i < length_of(peaks, MOST_JSON_PEAKS); i++)
		read_peak(&parser, json_object_array_get_idx(peaks, i), false);
	array_for_each(const struct row, row, snapshot->rows)
		snapshot->layers |= LAYER_BIT(row->layer);
	for (u32 i = 0; i < length_of(totals, 2 * LAYER_COUNT); i++)
		read_total(snapshot, json_object_array_get_idx(totals, i));
	for (u32 i = 0; i < length_of(ledger, MOST_CENSUS_ITEMS); i++)
		read_ledger_account(&parser, json_object_array_get_idx(ledger, i));
	snapshot_mend(snapshot, catalog);
	return snapshot;
}
