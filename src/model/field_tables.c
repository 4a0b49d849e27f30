/* The field tables of the model's structs, and functions that read and write members with them. */
#include "model/field_tables.h"

#include <math.h>

static const char *const frame_kind_names[] = {"native", "python", "kernel"};
static const char *const origin_names[] = {"user", "library", "interpreter", "runtime"};

#define TYPE_OF(value)                                                                             \
	_Generic(value, bool: FIELD_BOOL, s32: FIELD_S32, u32: FIELD_U32, s64: FIELD_S64,          \
		 u64: FIELD_U64, double: FIELD_DOUBLE, const char *: FIELD_STRING,                 \
		 const struct stack *: FIELD_STACK)
#define FIELD(owner, member, ...)                                                                  \
	{                                                                                          \
#member, offsetof(struct owner, member), TYPE_OF(((struct owner *)0)->member),     \
			.names = NULL, __VA_ARGS__                                                 \
	}
#define ENUM(owner, member, table, ...)                                                            \
	{                                                                                          \
#member, offsetof(struct owner, member), FIELD_ENUM,                               \
			.names = table, .name_count = G_N_ELEMENTS(table), __VA_ARGS__             \
	}
/* Describes one s64 element of an array member as a field with its own name. */
#define ELEMENT(name, owner, member, ...)                                                          \
	{                                                                                          \
		name, offsetof(struct owner, member), FIELD_S64, .optional = true, __VA_ARGS__     \
	}
#define SHAPE(owner)                                                                               \
	const struct shape owner##_shape = {#owner, sizeof(struct owner), owner##_fields,          \
					    G_N_ELEMENTS(owner##_fields)}
#define OPTIONAL .optional = true
#define INTERNAL .internal = true
#define KEY .key = true
#define UNJUDGED .unjudged = true

static const struct field snapshot_fields[] = {
	FIELD(snapshot, unix_time_ms, INTERNAL),
	FIELD(snapshot, elapsed_s, .decimals = 3),
	FIELD(snapshot, layers, INTERNAL),
	FIELD(snapshot, by_container),
	FIELD(snapshot, still_watching),
	FIELD(snapshot, verdict_notes, INTERNAL),
	FIELD(snapshot, detail_notes, INTERNAL),
	FIELD(snapshot, is_census),
	FIELD(snapshot, no_probes),
	FIELD(snapshot, host),
	FIELD(snapshot, merged_count),
};
SHAPE(snapshot);

static const struct field accuracy_fields[] = {
	ENUM(accuracy, mode, mode_names),
	FIELD(accuracy, overhead_pct, .decimals = 2),
	FIELD(accuracy, lost_events),
	FIELD(accuracy, stacks),
	FIELD(accuracy, truncated_stacks),
	FIELD(accuracy, neighbour_overhead_pct, OPTIONAL, .decimals = 2),
	FIELD(accuracy, own_cpu_pct, OPTIONAL, .decimals = 1),
};
SHAPE(accuracy);

static const struct field account_fields[] = {
	FIELD(account, known, INTERNAL),     FIELD(account, growth_bytes),
	FIELD(account, live_heap_bytes),     FIELD(account, freed_resident_bytes),
	FIELD(account, python_arena_bytes),  FIELD(account, own_mapping_bytes),
	FIELD(account, copy_on_write_bytes), FIELD(account, shared_bytes),
	FIELD(account, unexplained_bytes),   FIELD(account, file_cache_bytes),
	FIELD(account, before_attach_bytes), FIELD(account, committed_bytes),
};
SHAPE(account);

static const struct field machine_fields[] = {
	FIELD(machine, total_bytes, OPTIONAL),        FIELD(machine, available_bytes, OPTIONAL),
	FIELD(machine, commit_limit_bytes, OPTIONAL), FIELD(machine, committed_bytes, OPTIONAL),
	FIELD(machine, kernel_bytes, OPTIONAL),
};
SHAPE(machine);

static const struct field row_fields[] = {
	ENUM(row, layer, layer_names, KEY),
	ENUM(row, kind, memory_kind_names, KEY),
	FIELD(row, pid, KEY),
	FIELD(row, device, OPTIONAL, KEY),
	FIELD(row, stack, KEY),
	FIELD(row, on_device, KEY),
	FIELD(row, estimated),
	FIELD(row, windowed, KEY),
	FIELD(row, bytes),
	FIELD(row, count),
	FIELD(row, young_bytes, INTERNAL, UNJUDGED),
	FIELD(row, young_count, INTERNAL, UNJUDGED),
	FIELD(row, error_bytes),
	FIELD(row, floor_bytes, INTERNAL),
	FIELD(row, peak_bytes),
	FIELD(row, peak_count, UNJUDGED),
	FIELD(row, growth_bytes_per_s),
};
SHAPE(row);

static const struct field block_fields[] = {
	FIELD(block, row, INTERNAL, KEY),
	FIELD(block, address, KEY),
	FIELD(block, size_bytes),
	FIELD(block, age_s, .decimals = 3),
};
SHAPE(block);

static const struct field process_fields[] = {
	FIELD(process, pid, KEY),
	FIELD(process, parent_pid),
	FIELD(process, serial, INTERNAL, KEY),
	FIELD(process, comm),
	FIELD(process, cgroup),
	FIELD(process, container),
	FIELD(process, user),
	FIELD(process, allocator),
	FIELD(process, python),
	FIELD(process, exited),
	ENUM(process, mode, mode_names),
	FIELD(process, overhead_pct, .decimals = 2),
	FIELD(process, attach_gap_s, OPTIONAL, .decimals = 3),
	FIELD(process, rss_bytes, OPTIONAL),
	FIELD(process, private_rss_bytes, INTERNAL),
	FIELD(process, resident_bytes, OPTIONAL),
	FIELD(process, trimmable_bytes, OPTIONAL),
	FIELD(process, fruitless_search_s, INTERNAL, .decimals = 3),
	FIELD(process, saw_light_container, INTERNAL),
	FIELD(process, seeks_evidence, INTERNAL),
	FIELD(process, age_when_seen_s, OPTIONAL, INTERNAL, .decimals = 2),
	FIELD(process, threads, .zero_is_unknown = true),
	FIELD(process, on_standby),
	FIELD(process, code_bytes, INTERNAL),
	FIELD(process, module_count, INTERNAL),
	FIELD(process, descriptor_count, .zero_is_unknown = true),
	ELEMENT("open_sockets", process, descriptors[DESCRIPTOR_SOCKET], INTERNAL),
	ELEMENT("open_pipes", process, descriptors[DESCRIPTOR_PIPE], INTERNAL),
	ELEMENT("open_files", process, descriptors[DESCRIPTOR_FILE], INTERNAL),
	ELEMENT("open_devices", process, descriptors[DESCRIPTOR_DEVICE], INTERNAL),
	ELEMENT("open_events", process, descriptors[DESCRIPTOR_EVENT], INTERNAL),
	FIELD(process, host),
	FIELD(process, host_pid, .zero_is_unknown = true),
	FIELD(process, title),
	FIELD(process, name),
	FIELD(process, job),
	FIELD(process, rank, OPTIONAL),
	FIELD(process, local_rank, OPTIONAL),
	FIELD(process, world_size, OPTIONAL),
	FIELD(process, is_rank),
	FIELD(process, has_lost_launcher, INTERNAL),
	FIELD(process, launcher_pid, INTERNAL),
	ELEMENT("heap_bytes", process, pool_bytes[MEMORY_HEAP], INTERNAL, UNJUDGED),
	ELEMENT("heap_freed_bytes", process, pool_bytes[MEMORY_HEAP_FREED], INTERNAL, UNJUDGED),
	ELEMENT("python_arena_bytes", process, pool_bytes[MEMORY_PYTHON_ARENA], INTERNAL, UNJUDGED),
	ELEMENT("own_mapping_bytes", process, pool_bytes[MEMORY_OWN_MAPPING], INTERNAL, UNJUDGED),
	ELEMENT("thread_stack_bytes", process, pool_bytes[MEMORY_THREAD_STACK], INTERNAL, UNJUDGED),
	ELEMENT("copy_on_write_bytes", process, pool_bytes[MEMORY_COPY_ON_WRITE], INTERNAL,
		UNJUDGED),
	ELEMENT("shared_bytes", process, pool_bytes[MEMORY_SHARED], INTERNAL, UNJUDGED),
};
SHAPE(process);

static const struct field layer_state_fields[] = {
	ENUM(layer_state, mode, mode_names),      FIELD(layer_state, generation, INTERNAL),
	FIELD(layer_state, peak_bytes),           FIELD(layer_state, peak_elapsed_s, .decimals = 3),
	FIELD(layer_state, high_bytes, INTERNAL),
};
SHAPE(layer_state);

static const struct field cgroup_fields[] = {
	FIELD(cgroup, path, KEY),
	FIELD(cgroup, container),
	FIELD(cgroup, runtime),
	FIELD(cgroup, name),
	FIELD(cgroup, user),
	FIELD(cgroup, usage_bytes, OPTIONAL),
	FIELD(cgroup, unreclaimable_bytes, OPTIONAL),
	FIELD(cgroup, limit_bytes, OPTIONAL),
	FIELD(cgroup, headroom_bytes, OPTIONAL),
	FIELD(cgroup, limit_levels, INTERNAL),
	FIELD(cgroup, own_bytes, OPTIONAL, INTERNAL),
	FIELD(cgroup, growth_bytes_per_s),
	FIELD(cgroup, seconds_to_limit, OPTIONAL, .decimals = 1),
	FIELD(cgroup, shmem_bytes, OPTIONAL),
	FIELD(cgroup, kernel_cache_bytes, OPTIONAL),
	FIELD(cgroup, kernel_bytes, OPTIONAL),
	ELEMENT("socket_bytes", cgroup, kernel_part_bytes[KERNEL_SOCKETS]),
	ELEMENT("page_table_bytes", cgroup, kernel_part_bytes[KERNEL_PAGE_TABLES]),
	ELEMENT("kernel_stack_bytes", cgroup, kernel_part_bytes[KERNEL_STACKS]),
	ELEMENT("slab_bytes", cgroup, kernel_part_bytes[KERNEL_SLAB]),
};
SHAPE(cgroup);

static const struct field gpu_account_fields[] = {
	FIELD(gpu_account, pid, KEY),
	FIELD(gpu_account, device, OPTIONAL, KEY),
	FIELD(gpu_account, nvml_bytes, OPTIONAL),
	FIELD(gpu_account, tensor_bytes, OPTIONAL),
	FIELD(gpu_account, cached_bytes, OPTIONAL),
	FIELD(gpu_account, driver_bytes, OPTIONAL),
	FIELD(gpu_account, rest_bytes, OPTIONAL),
	FIELD(gpu_account, releasable_bytes, OPTIONAL),
	FIELD(gpu_account, expandable_segments),
	FIELD(gpu_account, device_total_bytes, OPTIONAL),
	FIELD(gpu_account, device_used_bytes, OPTIONAL),
	FIELD(gpu_account, device_reserved_bytes, OPTIONAL),
	FIELD(gpu_account, allocator),
	FIELD(gpu_account, private_pool_bytes, OPTIONAL),
	FIELD(gpu_account, unmapped_bytes, OPTIONAL),
	FIELD(gpu_account, tensor_floor_bytes, OPTIONAL),
	FIELD(gpu_account, tensor_high_bytes, OPTIONAL),
	FIELD(gpu_account, step_s, OPTIONAL, .decimals = 3),
	FIELD(gpu_account, piling_block_bytes, OPTIONAL),
	FIELD(gpu_account, managed_bytes, OPTIONAL),
	FIELD(gpu_account, driver_floor_bytes, OPTIONAL, INTERNAL),
	FIELD(gpu_account, stream_count, OPTIONAL, INTERNAL),
	FIELD(gpu_account, side_stream_bytes, OPTIONAL, INTERNAL),
	FIELD(gpu_account, context_stack),
	FIELD(gpu_account, shares_host_memory),
};
SHAPE(gpu_account);

static const struct field gpu_fields[] = {
	FIELD(gpu, host),
	FIELD(gpu, device),
	FIELD(gpu, model),
	FIELD(gpu, total_bytes, OPTIONAL),
	FIELD(gpu, used_bytes, OPTIONAL),
	FIELD(gpu, unlisted_bytes, OPTIONAL),
};
SHAPE(gpu);

static const struct field gpu_tenant_fields[] = {
	FIELD(gpu_tenant, gpu, INTERNAL),
	FIELD(gpu_tenant, pid),
	FIELD(gpu_tenant, host_pid),
	FIELD(gpu_tenant, name),
	FIELD(gpu_tenant, user),
	FIELD(gpu_tenant, job),
	FIELD(gpu_tenant, is_watched),
	FIELD(gpu_tenant, bytes, OPTIONAL),
	FIELD(gpu_tenant, peak_bytes, OPTIONAL),
};
SHAPE(gpu_tenant);

static const struct field gpu_segment_fields[] = {
	FIELD(gpu_segment, pid, KEY),        FIELD(gpu_segment, device, OPTIONAL, KEY),
	FIELD(gpu_segment, address, KEY),    FIELD(gpu_segment, size_bytes),
	FIELD(gpu_segment, allocated_bytes), FIELD(gpu_segment, active_bytes),
	FIELD(gpu_segment, block_count),     FIELD(gpu_segment, expandable),
	FIELD(gpu_segment, private_pool),
};
SHAPE(gpu_segment);

static const struct field segment_block_fields[] = {
	FIELD(segment_block, pid, KEY),   FIELD(segment_block, address, KEY),
	FIELD(segment_block, size_bytes), FIELD(segment_block, allocated),
	FIELD(segment_block, active),
};
SHAPE(segment_block);

static const struct field finding_fields[] = {
	ENUM(finding, kind, finding_kind_names),
	ENUM(finding, layer, layer_names),
	FIELD(finding, pid, .zero_is_unknown = true),
	FIELD(finding, device, OPTIONAL),
	FIELD(finding, cgroup),
	FIELD(finding, stack),
	FIELD(finding, bytes, OPTIONAL),
	FIELD(finding, growth_bytes_per_s),
	FIELD(finding, seconds_to_limit, OPTIONAL, .decimals = 1),
	FIELD(finding, elapsed_s, .decimals = 3),
	FIELD(finding, message),
	FIELD(finding, evidence),
	FIELD(finding, advice),
	FIELD(finding, holder),
	FIELD(finding, top_row_count, INTERNAL),
	ENUM(finding, cause, cause_names, .zero_is_unknown = true),
	FIELD(finding, bound_bytes, OPTIONAL),
	FIELD(finding, ended),
	FIELD(finding, host),
	FIELD(finding, job),
	FIELD(finding, ranks, .is_rank_set = true),
	FIELD(finding, rank_summary),
};
SHAPE(finding);

static const struct field sighting_fields[] = {
	ENUM(sighting, kind, sighting_kind_names),
	FIELD(sighting, pid),
	FIELD(sighting, stack),
	FIELD(sighting, folder),
	FIELD(sighting, per_s, .decimals = 2),
};
SHAPE(sighting);

static const struct field owner_line_fields[] = {
	FIELD(owner_line, pid),
	FIELD(owner_line, variable),
	ENUM(owner_line, part, census_part_names),
	ENUM(owner_line, layer, layer_names),
	FIELD(owner_line, on_device),
	FIELD(owner_line, stack),
	FIELD(owner_line, bytes),
};
SHAPE(owner_line);

static const struct field incident_fields[] = {
	FIELD(incident, comm),
	FIELD(incident, name),
	FIELD(incident, allocated_bytes, OPTIONAL),
	FIELD(incident, reserved_bytes, OPTIONAL),
	FIELD(incident, tensor_bytes, OPTIONAL),
	FIELD(incident, driver_bytes, OPTIONAL),
	FIELD(incident, device_total_bytes, OPTIONAL),
	FIELD(incident, others_bytes, OPTIONAL),
	FIELD(incident, expandable_segments),
	FIELD(incident, was_on_standby),
	FIELD(incident, own_bytes, OPTIONAL),
	FIELD(incident, retried_bytes, OPTIONAL),
};
SHAPE(incident);

static const struct field holder_fields[] = {
	FIELD(holder, pid),
	FIELD(holder, name),
	FIELD(holder, type),
	FIELD(holder, item_types),
	FIELD(holder, items),
	FIELD(holder, gained_items),
	FIELD(holder, gained_bytes),
	FIELD(holder, growth_items_per_s, .decimals = 4),
	FIELD(holder, correlation, .decimals = 3),
	FIELD(holder, retained_bytes, OPTIONAL),
	FIELD(holder, retained_device_bytes, OPTIONAL),
	FIELD(holder, growth_bytes_per_s, OPTIONAL),
	FIELD(holder, device_growth_bytes_per_s, OPTIONAL),
	ENUM(holder, route, route_names),
	FIELD(holder, max_items, OPTIONAL),
	FIELD(holder, bound_bytes, OPTIONAL, INTERNAL),
	FIELD(holder, is_tentative, INTERNAL),
	FIELD(holder, is_user, INTERNAL),
	FIELD(holder, library),
	FIELD(holder, is_class_attribute, INTERNAL),
	FIELD(holder, is_in_gpu_layer, INTERNAL),
	FIELD(holder, keeps_ray_objects, INTERNAL),
};
SHAPE(holder);

static const struct field statement_fields[] = {
	FIELD(statement, file),
	FIELD(statement, line, .zero_is_unknown = true),
	FIELD(statement, function),
	FIELD(statement, source),
};
SHAPE(statement);

static const struct field census_fields[] = {
	FIELD(census, pid),
	FIELD(census, elapsed_s, .decimals = 3),
	FIELD(census, host_bytes),
	FIELD(census, unexplained_bytes),
	FIELD(census, device_bytes),
	FIELD(census, unexplained_device_bytes),
	FIELD(census, objects),
	FIELD(census, partial),
	FIELD(census, is_brief),
	FIELD(census, is_large),
	FIELD(census, still_s, .decimals = 3),
	ELEMENT("variable_bytes", census, part_bytes[PART_VARIABLES], INTERNAL),
	ELEMENT("garbage_bytes", census, part_bytes[PART_GARBAGE], INTERNAL),
	ELEMENT("unreferenced_bytes", census, part_bytes[PART_UNREFERENCED], INTERNAL),
	ELEMENT("native_bytes", census, part_bytes[PART_NATIVE], INTERNAL),
	ELEMENT("free_bytes", census, part_bytes[PART_FREE], INTERNAL),
	ELEMENT("device_garbage_bytes", census, part_bytes[PART_DEVICE_GARBAGE], INTERNAL),
};
SHAPE(census);

static const struct field census_owner_fields[] = {
	FIELD(census_owner, pid, INTERNAL),
	ENUM(census_owner, kind, owner_kind_names),
	FIELD(census_owner, name),
	FIELD(census_owner, type),
	FIELD(census_owner, items, OPTIONAL),
	FIELD(census_owner, host_bytes),
	FIELD(census_owner, device_bytes),
	FIELD(census_owner, device, OPTIONAL),
	FIELD(census_owner, contents),
	FIELD(census_owner, shared_with, .is_list = true),
	FIELD(census_owner, retained_bytes, OPTIONAL),
	FIELD(census_owner, retained_device_bytes, OPTIONAL),
	ENUM(census_owner, route, route_names),
	FIELD(census_owner, is_user),
	ENUM(census_owner, role, tensor_role_names, .zero_is_unknown = true),
	FIELD(census_owner, estimated),
	FIELD(census_owner, error_bytes),
	FIELD(census_owner, paths, .is_list = true),
	FIELD(census_owner, release, .is_list = true),
	FIELD(census_owner, growth_bytes_per_s, INTERNAL),
	FIELD(census_owner, bound_bytes, INTERNAL),
};
SHAPE(census_owner);

static const struct field census_thread_fields[] = {
	FIELD(census_thread, pid, INTERNAL), FIELD(census_thread, tid, .zero_is_unknown = true),
	FIELD(census_thread, name),          FIELD(census_thread, waits_in),
	FIELD(census_thread, inside),
};
SHAPE(census_thread);

#define ROLE(name, owner, role)                                                                    \
	{                                                                                          \
		name "_bytes", offsetof(struct owner, role_bytes[role]), FIELD_S64, INTERNAL       \
	}
#define ROLES(owner)                                                                               \
	ROLE("other", owner, TENSORS_OTHER), ROLE("parameter", owner, TENSORS_PARAMETERS),         \
		ROLE("gradient", owner, TENSORS_GRADIENTS),                                        \
		ROLE("optimizer", owner, TENSORS_OPTIMIZER),                                       \
		ROLE("activation", owner, TENSORS_ACTIVATIONS),                                    \
		ROLE("temporary", owner, TENSORS_TEMPORARIES),                                     \
		ROLE("kv_cache", owner, TENSORS_KV_CACHE)

static const struct field peak_fields[] = {
	FIELD(peak, pid),
	FIELD(peak, device, OPTIONAL),
	FIELD(peak, on_host),
	FIELD(peak, is_failure, INTERNAL),
	FIELD(peak, is_traced),
	FIELD(peak, uses_autocast, INTERNAL),
	FIELD(peak, elapsed_s, OPTIONAL, .decimals = 3),
	FIELD(peak, bytes),
	ROLES(peak),
	FIELD(peak, older_bytes, INTERNAL),
	FIELD(peak, missed_bytes, INTERNAL),
	FIELD(peak, made_gradient_bytes, INTERNAL),
	FIELD(peak, floor_bytes, OPTIONAL),
	FIELD(peak, reserved_bytes, OPTIONAL),
	FIELD(peak, most_ever_bytes, OPTIONAL),
	FIELD(peak, capacity_bytes, OPTIONAL),
	FIELD(peak, usable_bytes, OPTIONAL, INTERNAL),
	FIELD(peak, room_bytes, OPTIONAL),
	FIELD(peak, unknown_bytes, OPTIONAL),
	FIELD(peak, batch_times, OPTIONAL, .decimals = 2),
};
SHAPE(peak);

static const struct field peak_part_fields[] = {
	FIELD(peak_part, peak, INTERNAL), ENUM(peak_part, kind, peak_part_kind_names, INTERNAL),
	FIELD(peak_part, name),           FIELD(peak_part, bytes),
	FIELD(peak_part, count),          ENUM(peak_part, role, tensor_role_names),
	FIELD(peak_part, operation),      FIELD(peak_part, stack),
};
SHAPE(peak_part);

static const struct field remedy_fields[] = {
	FIELD(remedy, peak, INTERNAL),
	ENUM(remedy, name, remedy_names),
	FIELD(remedy, owner),
	FIELD(remedy, saves_bytes),
	FIELD(remedy, stack),
	FIELD(remedy, text),
	FIELD(remedy, call_depth, INTERNAL),
};
SHAPE(remedy);

static const struct field peak_moment_fields[] = {
	FIELD(peak_moment, peak, INTERNAL),
	ROLES(peak_moment),
	FIELD(peak_moment, batch_bytes),
};
SHAPE(peak_moment);

static const struct field census_roles_fields[] = {
	FIELD(census_roles, pid),     FIELD(census_roles, device, OPTIONAL),
	ROLES(census_roles),          FIELD(census_roles, float32_bytes),
	FIELD(census_roles, on_host),
};
SHAPE(census_roles);

struct note {
	const char *text;
};

static const struct field note_fields[] = {FIELD(note, text)};
SHAPE(note);

static const struct field frame_fields[] = {
	ENUM(frame, kind, frame_kind_names),
	FIELD(frame, function),
	FIELD(frame, module),
	FIELD(frame, file),
	FIELD(frame, line, .zero_is_unknown = true),
	FIELD(frame, source),
	FIELD(frame, offset, .zero_is_unknown = true),
	ENUM(frame, origin, origin_names),
	FIELD(frame, inlined),
	FIELD(frame, inferred),
};
SHAPE(frame);

s64 field_scale(const struct field *field)
{
	s64 scale = 1;

	for (u8 i = 0; i < field->decimals; i++)
		scale *= 10;
	return scale;
}

static s64 scaled(const struct field *field, double value)
{
	value *= (double)field_scale(field);
	return isnan(value) ? 0 : llround(CLAMP(value, -FIELD_LIMIT, FIELD_LIMIT));
}

s64 field_number(const struct field *field, const void *item)
{
	const void *at = (const u8 *)item + field->offset;

	switch (field->type) {
	case FIELD_BOOL:
		return *(const bool *)at;
	case FIELD_S32:
		return *(const s32 *)at;
	case FIELD_U32:
	case FIELD_ENUM:
		return *(const u32 *)at;
	case FIELD_DOUBLE:
		return scaled(field, *(const double *)at);
	default:
		return *(const s64 *)at;
	}
}

void field_set_number(const struct field *field, void *item, s64 number)
{
	void *at = (u8 *)item + field->offset;
	s64 bounded = CLAMP(number, -FIELD_LIMIT, FIELD_LIMIT);

	switch (field->type) {
	case FIELD_BOOL:
		*(bool *)at = number != 0;
		break;
	case FIELD_S32:
		*(s32 *)at = CLAMP(number, INT32_MIN, INT32_MAX);
		break;
	case FIELD_U32:
		*(u32 *)at = CLAMP(number, 0, UINT32_MAX);
		break;
	case FIELD_ENUM:
		*(u32 *)at = number >= 0 && number < field->name_count ? number : 0;
		break;
	case FIELD_DOUBLE:
		*(double *)at = (double)bounded / (double)field_scale(field);
		break;
	case FIELD_U64:
		*(u64 *)at = number;
		break;
	default:
		*(s64 *)at = bounded;
	}
}

bool field_is_unknown(const struct field *field, const void *item)
{
	if (field->zero_is_unknown)
		return !field_number(field, item);
	return field->optional && field_number(field, item) == UNKNOWN * field_scale(field);
}

const void *field_pointer(const struct field *field, const void *item)
{
	const void *pointer;

	memcpy(&pointer, (const u8 *)item + field->offset, sizeof(pointer));
	return pointer;
}

void field_set_pointer(const struct field *field, void *item, const void *pointer)
{
	memcpy((u8 *)item + field->offset, &pointer, sizeof(pointer));
}

const struct field *shape_field(const struct shape *shape, const char *name)
{
	for (EACH_FIELD(field, shape)) {
		if (g_strcmp0(field->name, name) == 0)
			return field;
	}
	return NULL;
}

void shape_reset(const struct shape *shape, void *item)
{
	memset(item, 0, shape->size);
	for (EACH_FIELD(field, shape)) {
		if (field->optional)
			field_set_number(field, item, UNKNOWN * field_scale(field));
	}
}

void shape_round(const struct shape *shape, void *item)
{
	for (EACH_FIELD(field, shape)) {
		if (field->type == FIELD_DOUBLE)
			field_set_number(field, item, field_number(field, item));
	}
}

void shape_copy_strings(const struct shape *shape, void *item, struct snapshot *owner)
{
	for (EACH_FIELD(field, shape)) {
		if (field->type == FIELD_STRING)
			field_set_pointer(field, item,
					  snapshot_string(owner, field_pointer(field, item)));
	}
}
