/*
 * Writes a gzipped pprof profile. Layers overlap, so each has its own sample types, which keeps
 * viewers from adding them up.
 */
#define ZLIB_CONST
#include <pprof.pb-c.h>
#include <zlib.h>

#include "model/device.h"
#include "output/export.h"
#include "output/output.h"

#define MAX_LABELS 9

struct profile_builder {
	const struct snapshot *snapshot;
	GPtrArray *owned; /* the memory that the protobuf messages point to */
	GPtrArray *strings, *sample_types, *samples, *mappings, *locations, *functions;
	GHashTable *string_indexes; /* by text */
	GHashTable *mapping_ids;    /* by the index of the module's name */
	GHashTable *function_ids;   /* by the indexes of the name and the file */
	GHashTable *location_ids;   /* by frame */
	u32 first_value[LAYER_COUNT];
	struct frame no_stack, truncated;
};

static void *own(struct profile_builder *builder, void *memory)
{
	g_ptr_array_add(builder->owned, memory);
	return memory;
}

static void *message_new(struct profile_builder *builder,
			 const ProtobufCMessageDescriptor *descriptor)
{
	void *message = own(builder, g_malloc0(descriptor->sizeof_message));

	protobuf_c_message_init(descriptor, message);
	return message;
}

/* Takes ownership of `text`, which must be printable. Returns its index in the string table. */
static s64 intern(struct profile_builder *builder, char *text)
{
	void *index;

	if (g_hash_table_lookup_extended(builder->string_indexes, text, NULL, &index)) {
		g_free(text);
		return GPOINTER_TO_UINT(index);
	}
	g_hash_table_insert(builder->string_indexes, text, GUINT_TO_POINTER(builder->strings->len));
	g_ptr_array_add(builder->strings, own(builder, text));
	return builder->strings->len - 1;
}

static s64 string_index(struct profile_builder *builder, const char *raw)
{
	return intern(builder, export_printable(raw));
}

static u32 find_id(GHashTable *ids, const void *key)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(ids, key));
}

static u32 add_id(GHashTable *ids, const void *key, GPtrArray *messages, void *message)
{
	g_ptr_array_add(messages, message);
	g_hash_table_insert(ids, (void *)key, GUINT_TO_POINTER(messages->len));
	return messages->len;
}

static u64 mapping_id(struct profile_builder *builder, const char *module)
{
	s64 name = string_index(builder, module);
	u32 id = find_id(builder->mapping_ids, GUINT_TO_POINTER(name));

	if (id)
		return id;

	Pprof__Mapping *mapping = message_new(builder, &pprof__mapping__descriptor);

	mapping->file_string = name;
	mapping->has_functions = mapping->has_files = true;
	mapping->has_lines = mapping->has_inlined_frames = true;
	mapping->id =
		add_id(builder->mapping_ids, GUINT_TO_POINTER(name), builder->mappings, mapping);
	return mapping->id;
}

static u64 function_id(struct profile_builder *builder, const struct frame *frame)
{
	s64 name = intern(builder, export_function(frame));
	s64 file = string_index(builder, frame->file);
	/*
	 * GLib hashes only a key's low 32 bits. Mix the file in, as many files have a "<module>".
	 */
	const void *key = GSIZE_TO_POINTER(file << 32 | (name ^ file));
	u32 id = find_id(builder->function_ids, key);

	if (id)
		return id;

	Pprof__Function *function = message_new(builder, &pprof__function__descriptor);

	function->name_string = name;
	function->file_string = file;
	function->id = add_id(builder->function_ids, key, builder->functions, function);
	return function->id;
}

static u64 location_id(struct profile_builder *builder, const struct frame *frame)
{
	u32 id = find_id(builder->location_ids, frame);

	if (id)
		return id;

	Pprof__Location *location = message_new(builder, &pprof__location__descriptor);
	Pprof__Line *line = message_new(builder, &pprof__line__descriptor);

	line->function_id = function_id(builder, frame);
	line->line = frame->line;
	location->mapping_id = mapping_id(builder, frame->module);
	location->n_lines = 1;
	location->lines = own(builder, g_memdup2(&line, sizeof(line)));
	location->id = add_id(builder->location_ids, frame, builder->locations, location);
	return location->id;
}

static void add_sample_type(struct profile_builder *builder, enum layer layer, const char *suffix,
			    const char *unit)
{
	Pprof__ValueType *type = message_new(builder, &pprof__value_type__descriptor);

	type->type_string = intern(builder, g_strconcat(layer_names[layer], suffix, NULL));
	type->unit_string = string_index(builder, unit);
	g_ptr_array_add(builder->sample_types, type);
}

static void add_label(struct profile_builder *builder, Pprof__Sample *sample, const char *key,
		      const char *value)
{
	if (!value || !*value)
		return;

	Pprof__Label *label = message_new(builder, &pprof__label__descriptor);

	label->key_string = string_index(builder, key);
	label->value_string = string_index(builder, value);
	sample->labels[sample->n_labels++] = label;
}

static void add_labels(struct profile_builder *builder, Pprof__Sample *sample,
		       const struct row *row)
{
	const struct process *process = snapshot_process(builder->snapshot, row->pid);
	g_autofree char *pid = g_strdup_printf("%d", row->pid);

	sample->labels = own(builder, g_new(Pprof__Label *, MAX_LABELS));
	add_label(builder, sample, "pid", pid);
	if (process) {
		add_label(builder, sample, "comm", process->comm);
		if (g_strcmp0(process->name, process->comm))
			add_label(builder, sample, "name", process->name);
		add_label(builder, sample, "cgroup", process->cgroup);
		add_label(builder, sample, "container", process->container);
	}
	if (row->on_device)
		add_label(builder, sample, "device", device_label(row->device).text);
	if (row->kind != MEMORY_PLAIN)
		add_label(builder, sample, "kind", memory_kind_names[row->kind]);
	if (row->estimated || row->windowed)
		add_label(builder, sample, "estimated", row->windowed ? "windowed" : "sampled");
}

static void add_sample(struct profile_builder *builder, const struct row *row)
{
	Pprof__Sample *sample = message_new(builder, &pprof__sample__descriptor);
	const struct stack *stack = row->stack;
	u64 *ids = own(builder, g_new(u64, stack->depth + 1));
	size_t depth = 0;

	for (; depth < stack->depth; depth++)
		ids[depth] = location_id(builder, stack->frames[depth]);
	if (!stack->depth)
		ids[depth++] = location_id(builder, &builder->no_stack);
	else if (stack->truncated)
		ids[depth++] = location_id(builder, &builder->truncated);
	sample->n_location_ids = depth;
	sample->location_ids = ids;

	sample->n_values = builder->sample_types->len;
	sample->values = own(builder, g_new0(s64, sample->n_values));
	sample->values[builder->first_value[row->layer]] = row->bytes;
	sample->values[builder->first_value[row->layer] + 1] = row->count;
	add_labels(builder, sample, row);
	g_ptr_array_add(builder->samples, sample);
}

static void append_gzip(GString *out, const u8 *data, size_t size_bytes)
{
	const int gzip_window = MAX_WBITS + 16;
	z_stream stream = {.next_in = data, .avail_in = size_bytes};

	if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, gzip_window, MAX_MEM_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		g_error("out of memory");

	size_t start = out->len;

	stream.avail_out = deflateBound(&stream, size_bytes);
	g_string_set_size(out, start + stream.avail_out);
	stream.next_out = (u8 *)out->str + start;
	deflate(&stream, Z_FINISH);
	g_string_truncate(out, start + stream.total_out);
	deflateEnd(&stream);
}

static void append_profile(GString *out, struct profile_builder *builder, enum layer main_layer,
			   bool peak)
{
	const struct snapshot *snapshot = builder->snapshot;
	Pprof__Profile profile = PPROF__PROFILE__INIT;
	s64 comment = intern(builder,
			     g_strdup_printf("memleak-gpu " VERSION ": %s since attach; mode %s; "
					     "%" PRIu64 " lost events",
					     peak ? "held at the peak" : "outstanding",
					     mode_names[snapshot->accuracy.mode],
					     snapshot->accuracy.lost_events));

	profile.n_comment_strings = 1;
	profile.comment_strings = &comment;
	profile.default_sample_type_string = string_index(builder, layer_names[main_layer]);
	profile.unix_time_ns = CLAMP(snapshot->unix_time_ms, 0, INT64_MAX / NS_PER_MS) * NS_PER_MS;
#define SET_REPEATED(field)                                                                        \
	(profile.n_##field = builder->field->len, profile.field = (void *)builder->field->pdata)
	SET_REPEATED(sample_types);
	SET_REPEATED(samples);
	SET_REPEATED(mappings);
	SET_REPEATED(locations);
	SET_REPEATED(functions);
	SET_REPEATED(strings);
#undef SET_REPEATED

	g_autofree u8 *packed = g_malloc(pprof__profile__get_packed_size(&profile));

	append_gzip(out, packed, pprof__profile__pack(&profile, packed));
}

void output_pprof(GString *out, const GPtrArray *series, const struct view_options *options)
{
	g_assert(series->len);

	g_autoptr(GPtrArray) owned = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) strings = g_ptr_array_new(), sample_types = g_ptr_array_new();
	g_autoptr(GPtrArray) samples = g_ptr_array_new(), mappings = g_ptr_array_new();
	g_autoptr(GPtrArray) locations = g_ptr_array_new(), functions = g_ptr_array_new();
	g_autoptr(GHashTable) string_indexes = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) mapping_ids = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) function_ids = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) location_ids = g_hash_table_new(NULL, NULL);
	struct profile_builder builder = {
		.snapshot = series_latest(series),
		.owned = owned,
		.strings = strings,
		.sample_types = sample_types,
		.samples = samples,
		.mappings = mappings,
		.locations = locations,
		.functions = functions,
		.string_indexes = string_indexes,
		.mapping_ids = mapping_ids,
		.function_ids = function_ids,
		.location_ids = location_ids,
		.no_stack.function = NO_STACK_NAME,
		.truncated.function = TRUNCATED_NAME,
	};
	enum layer main_layer = export_main_layer(builder.snapshot, options);
	u32 layers = export_layers(builder.snapshot, options) | LAYER_BIT(main_layer);
	g_autoptr(GArray) rows = export_rows(builder.snapshot, options);

	/* pprof treats the first mapping as the main program. We do not know it, so add a blank. */
	mapping_id(&builder, "");
	for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
		if (!(layers & LAYER_BIT(layer)))
			continue;
		builder.first_value[layer] = sample_types->len;
		add_sample_type(&builder, layer, "", "bytes");
		add_sample_type(&builder, layer, "_count", "count");
	}
	array_for_each(const struct row, row, rows)
		if (layers & LAYER_BIT(row->layer))
			add_sample(&builder, row);
	append_profile(out, &builder, main_layer, options->peak);
}
