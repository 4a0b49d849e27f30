/* Walks a process's memory to build the graph: first from Python's roots, then from native ones. */
#include "census/walk.h"

#include "census/brief_walk.h"
#include "census/native_roots.h"
#include "census/sampling.h"
#include "census/unreached.h"
#include "runtime/cpython/gc_traversal.h"
#include "runtime/cpython/lookup_by_name.h"
#include "runtime/cpython/roots.h"

#define CHAIN_READS 3
#define MAX_MODULES (1 << 16)

struct running_frame {
	u64 address;
	bool is_user;
};

static void add_namespace(struct graph_walk *walk, struct table *seen, struct namespace namespace)
{
	bool added;

	table_put(seen, namespace.address, &added);
	if (added && namespace.node != NO_NODE)
		g_array_append_val(walk->graph->namespaces, namespace);
}

/* `module` is the module that has these globals, if it is known; else it is `dict`. */
static void add_globals(struct graph_walk *walk, struct table *seen, u64 dict, u64 module)
{
	struct python_heap *python = walk->subject->python;
	struct python_object object;

	if (python_heap_object_of(python, dict, OBJECT_DICT, &object) && !table_find(seen, dict))
		add_namespace(walk, seen,
			      (struct namespace){walk_object(walk, dict), dict,
						 .is_user = python_is_user_module(python, module)});
}

static void add_anchor(struct graph_walk *walk, u64 address)
{
	u32 node = walk_object(walk, address);

	if (node != NO_NODE)
		g_array_append_val(walk->graph->anchors, node);
}

static void list_module(void *modules, const struct python_edge *edge)
{
	g_array_append_val(modules, edge->child);
}

static void add_modules(struct graph_walk *walk, struct table *seen)
{
	struct python_heap *python = walk->subject->python;
	g_autoptr(GArray) tables = python_module_tables(python);
	g_autoptr(GArray) modules = array_new(u64);
	struct python_object module;

	array_for_each(const u64, table, tables) {
		add_anchor(walk, *table);
		python_visit_dict(
			python, *table, EDGE_ATTRIBUTE,
			&(struct python_visitor){list_module, modules, .oldest = MAX_MODULES});
	}
	array_for_each(const u64, address, modules) {
		if (!python_heap_object_of(python, *address, OBJECT_MODULE, &module))
			continue;
		add_anchor(walk, *address);
		add_globals(walk, seen, python_attributes_of(python, &module).dict, *address);
	}
}

static void add_frames(struct graph_walk *walk, struct table *seen)
{
	struct python_heap *python = walk->subject->python;
	g_autoptr(GArray) frames = python_root_frames(python, CHAIN_READS);
	u32 entry_count = 0; /* how often this thread's stack has entered user code */
	bool was_user = false;

	array_for_each(const struct python_root_frame, frame, frames) {
		u64 address = frame->address, code = python_frame_code(python, address);
		const struct running_frame *known = table_find(&walk->running_frames, address);
		bool is_user = known ? known->is_user : code && python_is_user_code(python, code);
		u32 entries = entry_count + (is_user && !was_user);

		entry_count = frame->depth ? entries : 0;
		was_user = frame->depth && is_user;
		if (!code || table_find(seen, address))
			continue;
		((struct running_frame *)table_put(&walk->running_frames, address, NULL))->is_user =
			is_user;
		u64 globals = python_heap_word(python, address + python->layout->frame_globals);

		add_globals(walk, seen, globals, globals);
		add_namespace(walk, seen,
			      (struct namespace){
				      graph_add(walk->graph, (struct node){.start = address,
									   .kind = NODE_FRAME}),
				      address, code, is_user, MAX(entries, 1) - 1});
	}
}

static void read_user_namespaces(struct graph_walk *walk)
{
	array_for_each(const struct namespace, namespace, walk->graph->namespaces) {
		walk->current = namespace->node;
		if (namespace->is_user)
			read_node(walk);
	}
}

void census_walk(struct census_subject *subject, struct graph *graph)
{
	struct graph_walk walk = {subject, graph, labeller_open(graph, subject),
				  .running_frames = TABLE_OF(struct running_frame),
				  .container_sorts = TABLE_OF(struct container_sort)};
	struct table seen = TABLE_OF(u64);

	if (subject->python) {
		add_modules(&walk, &seen);
		census_subject_keep_fresh(subject, true);
		add_frames(&walk, &seen);
		walk.root_count = graph->nodes->len;
		brief_walk_begin(&walk);
		read_near_user(&walk);
		census_subject_keep_fresh(subject, false);
		/* If the walk is cut short, what the user's variables hold matters most. */
		read_user_namespaces(&walk);
		read_nodes_from(&walk, walk.root_count);
		brief_walk_decide(&walk);
	}
	read_nodes_from(&walk, 0);
	bool has_samples = !sampling_end_if_affordable(&walk);
	u32 done = has_samples ? graph->nodes->len : read_nodes_from(&walk, 0);

	census_subject_read_caches(subject);
	if (!subject->is_late && !graph->is_brief) {
		add_native_roots(&walk, !has_samples);
		read_nodes_from(&walk, done);
	}
	read_unreached(&walk, has_samples);
	graph->partial |= subject->is_late || graph->heap.partial;
	brief_walk_end(&walk);
	table_clear(&seen);
	table_clear(&walk.running_frames);
	table_clear(&walk.container_sorts);
	labeller_close(&walk.labeller);
}
