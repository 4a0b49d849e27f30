/* The HTML page's data for the flame graph and the table of stacks. */
#include "output/page_data.h"

struct page_stacks {
	json_object *frames;
	json_object *nodes; /* pairs of the caller's node (from 1; 0 for none) and a frame */
	GHashTable *frame_indexes, *node_ids;
};

struct page_stacks *page_stacks_open(json_object *page)
{
	struct page_stacks *stacks = g_new(struct page_stacks, 1);

	stacks->frames = page_put(page, "frames", json_object_new_array());
	stacks->nodes = page_put(page, "nodes", json_object_new_array());
	stacks->frame_indexes = g_hash_table_new(NULL, NULL);
	stacks->node_ids = g_hash_table_new(NULL, NULL);
	return stacks;
}

void page_stacks_close(struct page_stacks *stacks)
{
	g_hash_table_unref(stacks->frame_indexes);
	g_hash_table_unref(stacks->node_ids);
	g_free(stacks);
}

static u32 frame_index(struct page_stacks *stacks, const struct frame *frame)
{
	void *known;

	if (g_hash_table_lookup_extended(stacks->frame_indexes, frame, NULL, &known))
		return GPOINTER_TO_UINT(known);

	u32 index = json_object_array_length(stacks->frames);
	json_object *object = page_append_object(stacks->frames);
	g_autofree char *name = export_function(frame);

	page_put_text(object, "name", name);
	page_put_text(object, "module", frame->module);
	page_put_text(object, "file", frame->file);
	page_put_text(object, "source", frame->source);
	if (frame->line)
		page_put_integer(object, "line", frame->line);
	page_put_flag(object, "python", frame->kind == FRAME_PYTHON);
	page_put_flag(object, "user", frame->origin == ORIGIN_USER);
	page_put_flag(object, "library", frame->origin == ORIGIN_LIBRARY);
	page_put_flag(object, "inlined", frame->inlined);
	page_put_flag(object, "inferred", frame->inferred);
	g_hash_table_insert(stacks->frame_indexes, (void *)frame, GUINT_TO_POINTER(index));
	return index;
}

static u32 node_id(struct page_stacks *stacks, u32 caller, u32 frame)
{
	/* GLib hashes only a key's low 32 bits, so the frame is mixed into those too. */
	void *key = GSIZE_TO_POINTER((u64)frame << 32 | (caller ^ frame * 0x9e3779b1U));
	u32 id = GPOINTER_TO_UINT(g_hash_table_lookup(stacks->node_ids, key));

	if (id)
		return id;
	id = g_hash_table_size(stacks->node_ids) + 1;
	g_hash_table_insert(stacks->node_ids, key, GUINT_TO_POINTER(id));
	json_object_array_add(stacks->nodes, json_object_new_int64(caller));
	json_object_array_add(stacks->nodes, json_object_new_int64(frame));
	return id;
}

void page_put_stack(struct page_stacks *stacks, json_object *object, const struct stack *stack)
{
	u32 node = 0;

	if (!stack || !stack->depth)
		return;
	for (u32 i = stack->depth; i--;)
		node = node_id(stacks, node, frame_index(stacks, stack->frames[i]));
	page_put_integer(object, "node", node);
	page_put_integer(object, "lead", frame_index(stacks, stack->lead));
	page_put_flag(object, "truncated", stack->truncated);
}

void page_put_place(struct page_stacks *stacks, json_object *object, const struct row *row)
{
	page_put_stack(stacks, object, row->stack);
	page_put_text(object, "layer", layer_names[row->layer]);
	if (row->kind != MEMORY_PLAIN)
		page_put_text(object, "kind", memory_kind_names[row->kind]);
	if (row->on_device)
		page_put_integer(object, "device", row->device);
	page_put_flag(object, "estimated", row->estimated || row->windowed);
	page_put_flag(object, "windowed", row->windowed);
}
