/*
 * Merges reports from several machines. It works from the `sections` table, so a new array in a
 * snapshot is merged without more code.
 */
#include "record/merge.h"

#include "record/sections.h"

#define PID_BITS 22

struct merging {
	struct snapshot *whole;
	struct merge_source *source;
	u32 first_row, first_peak, first_gpu;
	bool has_overflowed;
};

static pid_t merged_pid(struct merging *merging, pid_t pid)
{
	struct merge_source *source = merging->source;
	void *key = GINT_TO_POINTER(pid);
	s64 merged = GPOINTER_TO_INT(g_hash_table_lookup(source->pids, key));

	if (pid <= 0 || merged)
		return pid <= 0 ? pid : (pid_t)merged;
	s64 uses = GPOINTER_TO_INT(g_hash_table_lookup(source->pid_uses, key));

	merged = pid + (uses << PID_BITS);
	merging->has_overflowed |= merged > INT32_MAX;
	g_hash_table_insert(source->pid_uses, key, GINT_TO_POINTER(uses + 1));
	g_hash_table_insert(source->pids, key, GINT_TO_POINTER(merged));
	return (pid_t)MIN(merged, INT32_MAX);
}

/* What a field refers to, which decides how its value is changed in the merged report. */
enum reference {
	TO_NOTHING,
	TO_STRING,
	TO_CGROUP,
	TO_HOST,
	TO_PID,
	TO_TIME,
	TO_ROW,
	TO_PEAK,
	TO_GPU,
};

static enum reference reference_of(const struct field *field)
{
	static const struct {
		const char *name;
		enum reference reference;
	} by_name[] = {
		{"cgroup", TO_CGROUP}, {"path", TO_CGROUP},    {"host", TO_HOST},
		{"pid", TO_PID},       {"parent_pid", TO_PID}, {"elapsed_s", TO_TIME},
		{"row", TO_ROW},       {"peak", TO_PEAK},      {"peak_elapsed_s", TO_TIME},
		{"gpu", TO_GPU},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(by_name); i++)
		if (g_str_equal(field->name, by_name[i].name))
			return by_name[i].reference;
	return field->type == FIELD_STRING ? TO_STRING : TO_NOTHING;
}

/* Every machine of a job has a cgroup with the same path, so paths are prefixed with the host. */
static void adapt_string(struct merging *merging, const struct field *field,
			 enum reference reference, void *item)
{
	const char *text = field_pointer(field, item), *host = merging->source->host;

	field_set_pointer(field, item,
			  reference == TO_CGROUP && text
				  ? snapshot_printf(merging->whole, "%s:%s", host, text)
				  : snapshot_string(merging->whole,
						    reference == TO_HOST ? text ?: host : text));
}

static void adapt_number(struct merging *merging, const struct field *field,
			 enum reference reference, void *item)
{
	s64 number = field_number(field, item);

	if (reference == TO_PID)
		number = merged_pid(merging, (pid_t)number);
	else if (reference == TO_TIME && !field_is_unknown(field, item))
		number += (s64)(merging->source->start_s * (double)field_scale(field));
	else if (reference != TO_TIME)
		number += reference == TO_ROW    ? merging->first_row
			  : reference == TO_PEAK ? merging->first_peak
						 : merging->first_gpu;
	field_set_number(field, item, number);
}

/* Adapts the last `count` items of a section of the merged report, which were just appended. */
static void adapt_section(struct merging *merging, const struct section *section, u32 count)
{
	u32 end = section_length(section, merging->whole);

	for (EACH_FIELD(field, section->shape)) {
		enum reference reference = count ? reference_of(field) : TO_NOTHING;

		for (u32 i = end - count; reference && i < end; i++)
			(field->type == FIELD_STRING ? adapt_string : adapt_number)(
				merging, field, reference,
				section_item(section, merging->whole, i));
	}
}

static void add_account(struct account *whole, const struct account *part)
{
	for (EACH_FIELD(field, &account_shape))
		if (field->type == FIELD_S64 && part->known)
			field_set_number(field, whole,
					 field_number(field, whole) + field_number(field, part));
	whole->known |= part->known;
}

static void add_accuracy(struct accuracy *whole, const struct accuracy *part)
{
	whole->mode = MAX(whole->mode, part->mode);
	whole->overhead_pct = MAX(whole->overhead_pct, part->overhead_pct);
	whole->neighbour_overhead_pct =
		MAX(whole->neighbour_overhead_pct, part->neighbour_overhead_pct);
	whole->own_cpu_pct = MAX(whole->own_cpu_pct, part->own_cpu_pct);
	whole->lost_events += part->lost_events;
	whole->stacks += part->stacks;
	whole->truncated_stacks += part->truncated_stacks;
}

int snapshot_merge(struct snapshot *whole, const struct snapshot *part, struct merge_source *source)
{
	struct merging merging = {
		whole, source, whole->rows->len, whole->peaks->len, whole->gpus->len, false};
	bool is_first = !whole->merged_count++;

	for (const struct section *section = sections; section < sections + SECTION_COUNT;
	     section++) {
		u32 count = section_length(section, part);

		if (section->place == PLACE_ARRAY && count)
			g_array_append_vals(G_STRUCT_MEMBER(GArray *, whole, section->array_offset),
					    section_item(section, part, 0), count);
		if (section->place == PLACE_ARRAY || section->place == PLACE_PART)
			adapt_section(&merging, section, count);
	}
	whole->layers |= part->layers;
	whole->by_container |= part->by_container;
	whole->still_watching |= part->still_watching;
	whole->is_census = part->is_census && (is_first || whole->is_census);
	whole->no_probes = part->no_probes && (is_first || whole->no_probes);
	add_account(&whole->account, &part->account);
	add_accuracy(&whole->accuracy, &part->accuracy);
	return merging.has_overflowed ? -E2BIG : 0;
}
