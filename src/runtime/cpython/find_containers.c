/*
 * Finds containers by a breadth-first walk of CPython's objects. It does not use the garbage
 * collector's lists, so it also sees frozen and untracked objects.
 */
#include "runtime/cpython/find_containers.h"

#include <stdlib.h>

#include "base/memory_quota.h"
#include "runtime/cpython/lookup_by_name.h"
#include "runtime/cpython/roots.h"

#define MAX_NODES (4 << 20)
#define MAX_PENDING (2 << 20)
#define MAX_EDGES (64 << 20)
#define MAX_SEEN_PAGES (700 << 10)
#define EDGES_PER_MEMORY_CHECK 8192
#define MAX_LEVELS 48
#define END_ITEMS 8192
#define MAX_REFETCHES 32
#define REFETCH_ATTEMPTS 4
#define CHAIN_READS 3
/*
 * Level 0 is sys.modules, level 1 the modules and level 2 their globals. Frames are added at the
 * end of this level, so that a container is named `module.object.field` and not after a local
 * variable that refers to it temporarily.
 */
#define FRAME_LEVEL 2
/* This many nodes cover the modules that Python imports at start-up, including __main__. */
#define EARLY_NODES 256

/* The visited addresses of one page: a bit for every 16 bytes, the smallest size of an object. */
struct seen_page {
	u64 key;
	u64 bits[4];
};

struct walk {
	struct python_heap *heap;
	struct python_scan *out;
	struct table seen;
	GArray *pending; /* struct scan_node: the next level */
	u32 parent;
	u64 edge_count, refetches;
	bool lacks_memory;
	GHashTable *user_modules; /* NULL unless the scan is brief */
};

static u32 edge_hash(const struct python_edge *edge)
{
	return (u32)hash_mix((u64)edge->kind << 56, edge->label);
}

static bool see_first(struct walk *walk, u64 address)
{
	struct seen_page *page = table_put(&walk->seen, address >> 12, NULL);
	u64 *word = &page->bits[address >> 10 & 3], bit = 1ULL << (address >> 4 & 63);
	bool is_first = !(*word & bit);

	*word |= bit;
	return is_first;
}

static void push(struct walk *walk, u64 address, enum node_role role, u32 parent, u32 edge)
{
	if (address < 64 * KIB || address >> 56)
		return;
	if (walk->lacks_memory || walk->pending->len >= MAX_PENDING ||
	    walk->seen.count >= MAX_SEEN_PAGES) {
		walk->out->partial = true;
	} else if (see_first(walk, address)) {
		struct scan_node node = {address, role, parent, edge};

		g_array_append_val(walk->pending, node);
	}
}

/*
 * Estimates the memory that the walk may still need: to double the table of visited pages, to sort
 * a level, and for the caller to record each container.
 */
static s64 further_bytes(const struct walk *walk)
{
	return (s64)(4 * sizeof(struct seen_page) * walk->seen.count +
		     sizeof(struct scan_node) * walk->pending->len +
		     8 * sizeof(struct scan_container) * walk->out->containers->len);
}

static void push_child(void *context, const struct python_edge *edge)
{
	struct walk *walk = context;

	if (++walk->edge_count % EDGES_PER_MEMORY_CHECK == 0 && !walk->lacks_memory)
		walk->lacks_memory = !quota_permits(further_bytes(walk), OMITTED_HOLDER_SEARCH);
	push(walk, edge->child, ROLE_OBJECT, walk->parent, edge_hash(edge));
}

static void push_frames(struct walk *walk)
{
	g_autoptr(GArray) frames = python_root_frames(walk->heap, CHAIN_READS);

	array_for_each(const struct python_root_frame, frame, frames) {
		push(walk, frame->address, ROLE_FRAME, NO_PARENT, 0);
		push(walk,
		     python_heap_word(walk->heap,
				      frame->address + walk->heap->layout->frame_globals),
		     ROLE_GLOBALS, NO_PARENT, 0);
	}
}

static void push_modules(struct walk *walk)
{
	g_autoptr(GArray) tables = python_module_tables(walk->heap);

	array_for_each(const u64, table, tables)
		push(walk, *table, ROLE_MODULES, NO_PARENT, 0);
}

static void visit_node(struct python_heap *heap, const struct scan_node *node,
		       const struct python_object *object, const struct python_visitor *visitor)
{
	if (node->role == ROLE_FRAME)
		python_visit_frame(heap, node->address, visitor);
	else if (node->role == ROLE_OBJECT)
		python_visit_object(heap, object, visitor);
	else
		python_visit_dict(heap, node->address, EDGE_ATTRIBUTE, visitor);
}

static void add_container(struct python_scan *out, const struct scan_node *node,
			  enum object_kind kind, s64 length)
{
	struct scan_container container = {out->nodes->len, kind, length};

	g_array_append_val(out->containers, container);
	g_array_append_val(out->nodes, *node);
}

/* After `x = x + [item]`, the old list is freed before we reach it, so read `x` again. */
static void add_successor(struct walk *walk, struct scan_node node)
{
	u64 address = node.address;

	if (node.parent == NO_PARENT || python_heap_last_kind(walk->heap, address) != OBJECT_LIST ||
	    walk->refetches++ >= MAX_REFETCHES)
		return;
	s64 length = python_scan_refetch(walk->heap, python_scan_node(walk->out, node.parent),
					 node.edge, OBJECT_LIST, &address);

	node.address = address;
	if (length >= 0)
		add_container(walk->out, &node, OBJECT_LIST, length);
}

/* Modules are visited before the classes in them, so those of the user are known in time. */
static bool is_left_out(struct walk *walk, const struct scan_node *node,
			const struct python_object *object)
{
	if (!walk->user_modules)
		return false;
	if (node->role != ROLE_GLOBALS && object->type->kind != OBJECT_MODULE)
		return python_is_library_class(walk->heap, walk->user_modules, object);
	if (!python_is_user_module(walk->heap, node->address))
		return true;
	python_add_user_module(walk->heap, walk->user_modules, node->address);
	return false;
}

static void expand(struct walk *walk, const struct scan_node *node)
{
	struct python_visitor visitor = {push_child, walk, .oldest = END_ITEMS,
					 .newest = END_ITEMS};
	struct python_scan *out = walk->out;
	struct python_object object = {0};
	u32 pending_before = walk->pending->len;
	s64 length = -1;

	if (node->role != ROLE_FRAME) {
		if (!python_heap_object(walk->heap, node->address, &object)) {
			add_successor(walk, *node);
			return;
		}
		if (is_left_out(walk, node, &object))
			return;
		out->object_count++;
		length = python_length(walk->heap, &object);
	}
	walk->parent = out->nodes->len;
	visit_node(walk->heap, node, &object, &visitor);
	if (length >= 0)
		add_container(out, node, object.type->kind, length);
	else if (walk->pending->len > pending_before) /* omit leaf objects */
		g_array_append_val(out->nodes, *node);
}

/*
 * Visits the pending lists from index `first` on right away, before their variables are reassigned.
 */
static void expand_lists(struct walk *walk, u32 first)
{
	for (u32 i = walk->pending->len; i-- > first;) {
		struct scan_node node = g_array_index(walk->pending, struct scan_node, i);

		if (python_heap_last_kind(walk->heap, node.address) == OBJECT_LIST) {
			g_array_index(walk->pending, struct scan_node, i).address = 0;
			expand(walk, &node);
		}
	}
}

static int by_address(const void *left, const void *right)
{
	return COMPARE((u64)((const struct scan_node *)left)->address,
		       (u64)((const struct scan_node *)right)->address);
}

static bool must_stop(const struct walk *walk, const int *cancelled)
{
	return walk->out->nodes->len >= MAX_NODES || walk->edge_count >= MAX_EDGES ||
	       walk->lacks_memory || g_atomic_int_get(cancelled);
}

void python_scan_run(struct python_heap *heap, bool is_brief, const int *cancelled,
		     struct python_scan *out)
{
	g_autoptr(GHashTable) user_modules = is_brief ? g_hash_table_new(NULL, NULL) : NULL;
	struct walk walk = {heap, out, TABLE_OF(struct seen_page),
			    .pending = array_new(struct scan_node), .user_modules = user_modules};

	*out = (struct python_scan){.nodes = array_new(struct scan_node),
				    .containers = array_new(struct scan_container),
				    .is_brief = is_brief};
	push_modules(&walk);
	for (u32 depth = 0; depth < MAX_LEVELS && (walk.pending->len || depth <= FRAME_LEVEL);
	     depth++) {
		/*
		 * Sort by address, so that a level reads each piece of memory once. Modules stay in
		 * import order, which keeps __main__ near the front.
		 */
		if (depth >= FRAME_LEVEL)
			g_array_sort(walk.pending, by_address);
		if (depth == FRAME_LEVEL)
			push_frames(&walk);
		g_autoptr(GArray) level = walk.pending;

		walk.pending = array_new(struct scan_node);
		array_for_each(const struct scan_node, node, level) {
			if (must_stop(&walk, cancelled)) {
				out->partial = true;
				break;
			}
			u32 first_child = walk.pending->len;

			if (node->address)
				expand(&walk, node);
			if (node->role == ROLE_FRAME ||
			    (depth == 1 && out->nodes->len < EARLY_NODES))
				expand_lists(&walk, first_child);
		}
	}
	g_array_unref(walk.pending);
	table_clear(&walk.seen);
}

void python_scan_clear(struct python_scan *scan)
{
	g_array_unref(scan->nodes);
	g_array_unref(scan->containers);
}

struct wanted_edge {
	u32 hash;
	u64 child;
	struct python_edge found;
};

static void match_edge(void *context, const struct python_edge *edge)
{
	struct wanted_edge *wanted = context;

	if (edge_hash(edge) == wanted->hash && wanted->found.child != wanted->child)
		wanted->found = *edge;
}

bool python_scan_follow(struct python_heap *heap, const struct scan_node *parent, u32 edge,
			u64 child, struct python_edge *out)
{
	struct wanted_edge wanted = {.hash = edge, .child = child};
	struct python_visitor visitor = {match_edge, &wanted, .oldest = END_ITEMS,
					 .newest = END_ITEMS};
	struct python_object object = {0};

	if (parent->role == ROLE_FRAME || python_heap_object(heap, parent->address, &object))
		visit_node(heap, parent, &object, &visitor);
	*out = wanted.found;
	return wanted.found.child;
}

s64 python_scan_refetch(const struct python_heap *heap, const struct scan_node *parent, u32 edge,
			enum object_kind kind, u64 *address)
{
	struct python_heap fresh =
		python_heap_open(heap->layout, heap->runtime_address, heap->direct, heap->direct);
	struct python_edge before = {.child = *address}, after;
	struct python_object object;
	s64 length = -1;

	for (u32 attempt = 0; length < 0 && attempt < REFETCH_ATTEMPTS; attempt++) {
		if (python_heap_object_of(&fresh, before.child, kind, &object))
			length = python_length(&fresh, &object);
		if (!python_scan_follow(&fresh, parent, edge, before.child, &after)) {
			length = -1;
			break;
		}
		/*
		 * The length is valid only if the edge led to this object before and after the
		 * read.
		 */
		if (after.child != before.child || !attempt)
			length = -1;
		before = after;
	}
	if (length >= 0)
		*address = before.child;
	python_heap_close(&fresh);
	return length;
}
