/* The table of sections, and the functions that reach a section's items in a snapshot. */
#include "record/sections.h"

#define IN_SNAPSHOT(member) offsetof(struct snapshot, member)
#define SINGLE(member, only_in)                                                                    \
	{                                                                                          \
#member, &member##_shape, PLACE_SNAPSHOT, 0, IN_SNAPSHOT(member), 1, false,        \
			only_in                                                                    \
	}
#define ARRAY(member, type, most, keyed, only_in)                                                  \
	{                                                                                          \
#member, &type##_shape, PLACE_ARRAY, IN_SNAPSHOT(member), 0, most, keyed, only_in  \
	}
#define PART(name, array, owner, member, type, most, only_in)                                      \
	{                                                                                          \
#array "." name, &type##_shape, PLACE_PART, IN_SNAPSHOT(array),                    \
			offsetof(struct owner, member), most, false, only_in                       \
	}
#define LAYER(name, layer)                                                                         \
	PART(name, processes, process, layers[layer], layer_state, MOST_PROCESSES, 0)
#define TOP_ROW(index)                                                                             \
	PART("top" #index, findings, finding, top_rows[index], row, MOST_OTHERS, ONLY_REPORTS)
#define INCIDENT(name, member, type)                                                               \
	PART(name, incidents, incident, member, type, MOST_OTHERS, ONLY_SAMPLES)

#define MOST_ROWS (1 << 21)
#define MOST_PROCESSES (1 << 15)
#define MOST_OWNERS (1 << 16)
#define MOST_OTHERS (1 << 12)

G_STATIC_ASSERT(LAYER_COUNT == 7 && MAX_TOP_ROWS == 5);

const struct section sections[] = {
	{"snapshot", &snapshot_shape, PLACE_SNAPSHOT, 0, 0, 1, false, 0},
	ARRAY(rows, row, MOST_ROWS, true, 0),
	ARRAY(blocks, block, MOST_ROWS, true, ONLY_REPORTS),
	SINGLE(accuracy, ONLY_REPORTS),
	SINGLE(account, 0),
	SINGLE(machine, 0),
	ARRAY(processes, process, MOST_PROCESSES, false, 0),
	LAYER("heap", LAYER_HEAP),
	LAYER("mmap", LAYER_MMAP),
	LAYER("pages", LAYER_PAGES),
	LAYER("gpu", LAYER_GPU),
	LAYER("pinned", LAYER_PINNED),
	LAYER("tensor", LAYER_TENSOR),
	ARRAY(cgroups, cgroup, MOST_OTHERS, false, 0),
	ARRAY(gpu_accounts, gpu_account, MOST_OTHERS, false, 0),
	ARRAY(findings, finding, MOST_OTHERS, false, ONLY_REPORTS),
	TOP_ROW(0),
	TOP_ROW(1),
	TOP_ROW(2),
	TOP_ROW(3),
	TOP_ROW(4),
	ARRAY(holders, holder, MOST_OTHERS, false, 0),
	{"notes", &note_shape, PLACE_NOTES, 0, 0, MOST_OTHERS, false, ONLY_REPORTS},
	ARRAY(gpu_segments, gpu_segment, MOST_ROWS, false, ONLY_REPORTS),
	ARRAY(incidents, incident, MOST_OTHERS, false, ONLY_SAMPLES),
	INCIDENT("finding", finding, finding),
	INCIDENT("top0", finding.top_rows[0], row),
	INCIDENT("top1", finding.top_rows[1], row),
	INCIDENT("top2", finding.top_rows[2], row),
	INCIDENT("top3", finding.top_rows[3], row),
	INCIDENT("top4", finding.top_rows[4], row),
	PART("kept_at", findings, finding, kept_at, statement, MOST_OTHERS, ONLY_REPORTS),
	PART("kept_at", holders, holder, kept_at, statement, MOST_OTHERS, 0),
	PART("cleared_at", holders, holder, cleared_at, statement, MOST_OTHERS, 0),
	ARRAY(censuses, census, MOST_OTHERS, false, 0),
	ARRAY(owners, census_owner, MOST_OWNERS, false, 0),
	ARRAY(threads, census_thread, MOST_OWNERS, false, ONLY_REPORTS),
	PART("at", threads, census_thread, at, statement, MOST_OWNERS, ONLY_REPORTS),
	ARRAY(sightings, sighting, MOST_OTHERS, false, ONLY_SAMPLES),
	ARRAY(segment_blocks, segment_block, MOST_ROWS, false, ONLY_REPORTS),
	ARRAY(owner_lines, owner_line, MOST_OWNERS, false, 0),
	ARRAY(peaks, peak, 2 * MOST_OTHERS, false, 0),
	ARRAY(peak_parts, peak_part, MOST_ROWS, false, 0),
	ARRAY(remedies, remedy, MOST_OWNERS, false, 0),
	ARRAY(peak_moments, peak_moment, MOST_ROWS, false, 0),
	ARRAY(census_roles, census_roles, MOST_OTHERS, false, 0),
	ARRAY(gpus, gpu, MOST_OTHERS, false, ONLY_REPORTS),
	ARRAY(gpu_tenants, gpu_tenant, MOST_OWNERS, false, ONLY_REPORTS),
	LAYER("kernel", LAYER_KERNEL),
};

static GArray *array_of(const struct section *section, const struct snapshot *snapshot)
{
	return G_STRUCT_MEMBER(GArray *, snapshot, section->array_offset);
}

u32 section_length(const struct section *section, const struct snapshot *snapshot)
{
	switch (section->place) {
	case PLACE_SNAPSHOT:
		return 1;
	case PLACE_NOTES:
		return snapshot->notes->len;
	default:
		return array_of(section, snapshot)->len;
	}
}

void *section_item(const struct section *section, const struct snapshot *snapshot, u32 index)
{
	if (section->place == PLACE_SNAPSHOT)
		return (u8 *)snapshot + section->item_offset;
	if (section->place == PLACE_NOTES)
		return &snapshot->notes->pdata[index];

	GArray *array = array_of(section, snapshot);

	return array->data + (size_t)index * g_array_get_element_size(array) + section->item_offset;
}

u32 section_resize(const struct section *section, struct snapshot *snapshot, u32 length)
{
	length = MIN(length, section->most_items);
	if (section->place == PLACE_NOTES)
		g_ptr_array_set_size(snapshot->notes, (int)length);
	if (section->place == PLACE_ARRAY) {
		g_array_set_size(array_of(section, snapshot), length);
		for (u32 i = 0; i < length; i++) {
			void *item = section_item(section, snapshot, i);

			if (i)
				memcpy(item, section_item(section, snapshot, 0),
				       section->shape->size);
			else
				shape_reset(section->shape, item);
		}
	}
	return MIN(length, section_length(section, snapshot));
}

static void mend_finding(struct finding *finding, const struct stack *empty)
{
	finding->message = finding->message ?: "";
	finding->top_row_count = MIN(finding->top_row_count, MAX_TOP_ROWS);
	for (u32 i = 0; i < finding->top_row_count; i++)
		finding->top_rows[i].stack = finding->top_rows[i].stack ?: empty;
}

void snapshot_mend(struct snapshot *snapshot, struct catalog *catalog)
{
	const struct stack *empty = catalog_stack(catalog, NULL, 0, false);
	u32 kept = 0;

	snapshot->layers &= ALL_LAYERS;
	snapshot->elapsed_s = MAX(snapshot->elapsed_s, 0);
	array_for_each(struct row, row, snapshot->rows)
		row->stack = row->stack ?: empty;
	array_for_each(struct owner_line, line, snapshot->owner_lines)
		line->stack = line->stack ?: empty;
	array_for_each(const struct block, block, snapshot->blocks)
		if (block->row < snapshot->rows->len)
			g_array_index(snapshot->blocks, struct block, kept++) = *block;
	g_array_set_size(snapshot->blocks, kept);
	array_for_each(struct process, process, snapshot->processes) {
		process->host_pid = process->host_pid ?: process->pid;
		process->is_rank &= process->job && process->rank >= 0;
	}
	array_for_each(struct cgroup, cgroup, snapshot->cgroups)
		cgroup->path = cgroup->path ?: "";
	array_for_each(struct finding, finding, snapshot->findings)
		mend_finding(finding, empty);
	array_for_each(struct incident, incident, snapshot->incidents)
		mend_finding(&incident->finding, empty);
	snapshot->verdict_notes = MIN(snapshot->verdict_notes, snapshot->notes->len);
	snapshot->detail_notes =
		MIN(snapshot->detail_notes, snapshot->notes->len - snapshot->verdict_notes);
	array_for_each(struct holder, holder, snapshot->holders) {
		holder->name = holder->name ?: "";
		holder->type = holder->type ?: "";
	}
	array_for_each(struct remedy, remedy, snapshot->remedies)
		remedy->text = remedy->text ?: "";
	array_for_each(struct census_owner, owner, snapshot->owners)
		owner->name = owner->name ?: "";
	for (u32 i = 0; i < snapshot->notes->len; i++)
		snapshot->notes->pdata[i] = snapshot->notes->pdata[i] ?: "";
}
