#include "record/sections.h"

#define IN_SNAPSHOT(member) offsetof(struct snapshot, member)
#define SINGLE(member)                                                                             \
	{                                                                                          \
#member, &member##_shape, PLACE_SNAPSHOT, 0, IN_SNAPSHOT(member), 1, false         \
	}
#define ARRAY(member, type, most, keyed)                                                           \
	{                                                                                          \
#member, &type##_shape, PLACE_ARRAY, IN_SNAPSHOT(member), 0, most, keyed           \
	}
#define LAYER(name, layer)                                                                         \
	{                                                                                          \
		"processes." name, &layer_state_shape, PLACE_PART, IN_SNAPSHOT(processes),         \
			offsetof(struct process, layers[layer]), MOST_PROCESSES, false             \
	}
#define TOP_ROW(index)                                                                             \
	{                                                                                          \
		"findings.top" #index, &row_shape, PLACE_PART, IN_SNAPSHOT(findings),              \
			offsetof(struct finding, top_rows[index]), MOST_OTHERS, false              \
	}

#define MOST_ROWS (1 << 21)
#define MOST_PROCESSES (1 << 15)
#define MOST_OTHERS (1 << 12)

G_STATIC_ASSERT(LAYER_COUNT == 6 && MAX_TOP_ROWS == 5);

const struct section sections[] = {
	{"snapshot", &snapshot_shape, PLACE_SNAPSHOT, 0, 0, 1, false},
	ARRAY(rows, row, MOST_ROWS, true),
	ARRAY(blocks, block, MOST_ROWS, true),
	SINGLE(accuracy),
	SINGLE(account),
	SINGLE(machine),
	ARRAY(processes, process, MOST_PROCESSES, false),
	LAYER("heap", LAYER_HEAP),
	LAYER("mmap", LAYER_MMAP),
	LAYER("pages", LAYER_PAGES),
	LAYER("gpu", LAYER_GPU),
	LAYER("pinned", LAYER_PINNED),
	LAYER("tensor", LAYER_TENSOR),
	ARRAY(cgroups, cgroup, MOST_OTHERS, false),
	ARRAY(gpu_accounts, gpu_account, MOST_OTHERS, false),
	ARRAY(findings, finding, MOST_OTHERS, false),
	TOP_ROW(0),
	TOP_ROW(1),
	TOP_ROW(2),
	TOP_ROW(3),
	TOP_ROW(4),
	ARRAY(holders, holder, MOST_OTHERS, false),
	{"notes", &note_shape, PLACE_NOTES, 0, 0, MOST_OTHERS, false},
	ARRAY(gpu_segments, gpu_segment, MOST_ROWS, false),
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

void snapshot_mend(struct snapshot *snapshot, struct catalog *catalog)
{
	const struct stack *empty = catalog_stack(catalog, NULL, 0, false);
	u32 kept = 0;

	snapshot->layers &= ALL_LAYERS;
	snapshot->elapsed_s = MAX(snapshot->elapsed_s, 0);
	array_for_each(struct row, row, snapshot->rows)
		row->stack = row->stack ?: empty;
	array_for_each(const struct block, block, snapshot->blocks)
		if (block->row < snapshot->rows->len)
			g_array_index(snapshot->blocks, struct block, kept++) = *block;
	g_array_set_size(snapshot->blocks, kept);
	array_for_each(struct cgroup, cgroup, snapshot->cgroups)
		cgroup->path = cgroup->path ?: "";
	array_for_each(struct finding, finding, snapshot->findings) {
		finding->message = finding->message ?: "";
		finding->top_row_count = MIN(finding->top_row_count, MAX_TOP_ROWS);
		for (u32 i = 0; i < finding->top_row_count; i++)
			finding->top_rows[i].stack = finding->top_rows[i].stack ?: empty;
	}
	array_for_each(struct holder, holder, snapshot->holders) {
		holder->name = holder->name ?: "";
		holder->type = holder->type ?: "";
	}
	for (u32 i = 0; i < snapshot->notes->len; i++)
		snapshot->notes->pdata[i] = snapshot->notes->pdata[i] ?: "";
}
