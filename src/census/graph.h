/*
 * A process's memory as a graph. A *node* is a block, a buffer or another range of memory. An
 * *edge* is a pointer from one node to another. After census_weigh(), no byte is counted in two
 * nodes.
 */
#pragma once

#include "census/heap_map.h"
#include "runtime/cpython/heap.h"
#include "runtime/cupy/memory.h"
#include "runtime/torch/tensors.h"

#define NO_NODE UINT32_MAX
#define PREFETCH_NODES 8L

enum node_kind {
	NODE_NATIVE,  /* what C or C++ code has allocated; or a block that has not been read yet */
	NODE_OBJECT,  /* a Python object */
	NODE_DATA,    /* a buffer, or another part of an object; its content is not read */
	NODE_DEVICE,  /* a buffer on a GPU */
	NODE_FRAME,   /* the frame of a running Python function */
	NODE_GLOBALS, /* the global data of a library or program */
	NODE_STACK,   /* a thread's stack, or other memory that may have stale pointers */
};

struct node {
	u64 start : 48;
	/* The object's offset from `start`; for NODE_DEVICE, the GPU's ordinal. */
	u64 lead_bytes : 8;
	u64 kind : 3;
	u64 is_block : 1; /* it is in the heap map, so it overlaps no other block */
	u64 has_header : 1;
	u64 is_read : 1;
	/* A small value with very many references; further edges to it are omitted. */
	u64 is_constant : 1;
	u64 may_be_kept_elsewhere : 1; /* in a brief census: by an object that was not read */
	u64 bytes : 48;                /* its size; after census_weigh(), its resident bytes */
	/* The next two fields are base-2 logarithms: a value of 3 means 8. */
	u64 scale_bits : 5;       /* roughly how many objects it represents; guides the walk */
	u64 stride_bits : 5;      /* for a container: one item in this many was read */
	u64 has_unseen_owner : 1; /* it is an item to which unread objects also refer */
	u64 is_far : 1;           /* so far, only guesses in blocks of unknown layout lead to it */
	u32 first_edge, edge_count;
	u32 references; /* the object's own reference count; 0 if it has none */
	u32 label;      /* an index into `labels`; 0 if it has none */
};

/* How much an edge is trusted to show ownership, from most to least. */
enum edge_strength {
	STRENGTH_SURE,
	STRENGTH_LIKELY,     /* a word in a Python object that points to another object */
	STRENGTH_INCIDENTAL, /* certain, but a weak sign of ownership, such as a class or a key */
	STRENGTH_GUESSED,    /* any other word that has the address of a block */
	STRENGTH_INNER,      /* a pointer far into a block, as Rust's hash tables have */
	STRENGTH_NONE,       /* a word that other evidence shows to be no reference */
};

struct edge {
	u32 target : 28;
	/* The target is an item of a container of which only one item in N was read. */
	u32 is_sampled : 1;
	u32 strength : 3;
};

enum label_role {
	LABEL_PLAIN,
	LABEL_ARRAY,
	LABEL_TENSOR, /* a Python tensor; the label of its TensorImpl has `torch` set */
	LABEL_PARAMETER,
	LABEL_EXCEPTION, /* an exception or a traceback */
	LABEL_CODE,
};

/* The Python types whose buffers read_xla_array() finds. */
enum xla_array {
	XLA_NONE,
	XLA_JAX_ARRAY,
	XLA_TENSORFLOW_TENSOR,
};

/* The Python type or C++ class of a node. */
struct label {
	char *name;
	const struct python_type *type; /* NULL for C++ */
	enum label_role role;
	enum torch_part torch;
	enum cupy_part cupy;
	enum xla_array xla;
	bool is_arrow, is_arrow_buffer;
	u8 element_bytes;     /* for a TensorFlow buffer; else 0 */
	bool is_shared_block; /* a block allocated by make_shared() */
};

/* A module's globals, or a running function's locals. */
struct namespace
{
	u32 node;
	u64 address; /* of the dict, or of the frame */
	u64 code;    /* a frame's code object; else 0 */
	bool is_user;
	/* For a frame: the number of callbacks from a library into user code that enclose it. */
	u32 callback_depth;
};

/* A randomly picked block that was not reached from any root. */
struct sampled_block {
	u32 node;
	float scale; /* how many such blocks it represents */
};

struct graph {
	GArray *nodes, *edges, *labels;
	GArray *namespaces;
	/* u32: the nodes of sys.modules, the modules and GPU pools, which no variable may own. */
	GArray *anchors;
	/*
	 * For each node that was read early (fast_changing_roots.c), an array of struct
	 * python_edge: its named references at that time.
	 */
	GHashTable *early_names;
	GHashTable
		*lengths; /* by node, for long containers: the length when the container was read */
	u32 max_nodes;
	bool partial;       /* building the graph stopped at a limit */
	bool lacked_memory; /* that limit was our memory quota */
	bool has_unread;    /* a reachable block was not searched for pointers to its end */
	bool is_brief;      /* the libraries' own objects were left out; see brief_walk.h */
	s64 doubtful_bytes; /* in a brief census: those that were not read, or may be kept elsewhere
			     */
	u32 full_node;      /* one plus the latest container node that had too many items */
	struct heap_map heap;
	u32 *block_nodes; /* by a block's number: its node, plus one. NULL for a large heap */
	u32 *slots;       /* a hash table of the other nodes (each plus one), keyed by `start` */
	u32 slot_count, slots_used;

	/* `sampled_blocks` and `scales` are NULL unless there were too many objects to read. */
	GArray *sampled_blocks; /* struct sampled_block */
	u32 reached_count;      /* the number of nodes reached from roots; they come first */
	float *scales;          /* by node: how many objects it represents */
};

/* A checkpoint in the building of a graph, for graph_rewind(). */
struct graph_mark {
	u32 node_count, edge_count;
};

/* Takes ownership of `heap`. */
void graph_open(struct graph *graph, struct heap_map heap, u32 max_nodes);
void graph_close(struct graph *graph);

/* Forgets all that has been read since the mark. */
void graph_rewind(struct graph *graph, struct graph_mark mark);

/* These two return a node's index, adding the node if it is new; NO_NODE if the graph is full. */
u32 graph_block(struct graph *graph, const struct heap_block *block);
u32 graph_range(struct graph *graph, u64 start, enum node_kind kind);
/*
 * Adds a node that cannot be looked up by address. This is for frames, globals and stacks, which
 * may overlap other nodes.
 */
u32 graph_add(struct graph *graph, struct node node);
/* The node of a Python object, or NO_NODE. */
u32 graph_find_object(const struct graph *graph, u64 address);
/*
 * The node of the buffer that starts at `address`, or of a block of `size_bytes` there; or NO_NODE.
 */
u32 graph_find_allocation(const struct graph *graph, u64 address, u64 size_bytes);
/*
 * Visits the named references that were saved for the node in `early_names`. Returns false if none
 * were saved; the caller can then read them from the process.
 */
bool graph_visit_early_names(const struct graph *graph, u32 node,
			     const struct python_visitor *visitor);
/*
 * Visits a namespace's variables: those saved in `early_names`, or else a module's current globals.
 */
void graph_visit_namespace(const struct graph *graph, struct python_heap *python,
			   const struct namespace *namespace, const struct python_visitor *visitor);
/* Returns the number of blocks in use that have no node. */
u32 graph_count_blocks_left(const struct graph *graph);
/* Whether `max_nodes` and our memory quota leave room for `count` more nodes. */
bool graph_can_add(const struct graph *graph, u32 count);
/* Whether there is memory for one more item of the container that is being read. */
bool graph_admits_item(struct graph *graph, u32 from);
/* A node's edges must be added one after the other. `to` may be NO_NODE. */
void graph_link(struct graph *graph, u32 from, u32 to, enum edge_strength strength);

static inline struct node *graph_node(const struct graph *graph, u32 index)
{
	return &g_array_index(graph->nodes, struct node, index);
}

static inline double graph_scale(const struct graph *graph, u32 index)
{
	return graph->scales ? graph->scales[index] : 1;
}

/* The bytes of a node, including the unread objects that it represents. */
static inline s64 graph_bytes(const struct graph *graph, u32 index)
{
	return (s64)((double)graph_node(graph, index)->bytes * graph_scale(graph, index));
}

static inline s64 graph_count(const struct graph *graph, u32 index)
{
	return (s64)(graph_scale(graph, index) + 0.5);
}

/* Returns a long container's length, or 0 for any other node. */
static inline s64 graph_length(const struct graph *graph, u32 index)
{
	return (s64)GPOINTER_TO_SIZE(g_hash_table_lookup(graph->lengths, GUINT_TO_POINTER(index)));
}

/* The pointer is valid only until another label is added. */
static inline const struct label *graph_label_at(const struct graph *graph, u32 label)
{
	return &g_array_index(graph->labels, struct label, label);
}

static inline const struct label *graph_label(const struct graph *graph, u32 index)
{
	return graph_label_at(graph, graph_node(graph, index)->label);
}

static inline u64 node_address(const struct node *node)
{
	return (u64)node->start + node->lead_bytes;
}

/*
 * For a loop over `order`, an array of node indexes, that has come to `at`: starts to load the
 * nodes and edges that it needs next. A graph is far larger than the CPU's caches, so the loop
 * would otherwise spend most of its time waiting for them.
 */
static inline void graph_prefetch(const struct graph *graph, const GArray *order, const u32 *at)
{
	if (at + 2 * PREFETCH_NODES >= &g_array_index(order, u32, order->len))
		return;
	__builtin_prefetch(graph_node(graph, at[2 * PREFETCH_NODES]));
	__builtin_prefetch(&g_array_index(graph->edges, struct edge,
					  graph_node(graph, at[PREFETCH_NODES])->first_edge));
}

#define graph_for_each_edge(each, graph, index)                                                    \
	for (struct edge *each = (struct edge *)(void *)(graph)->edges->data +                     \
				 graph_node(graph, index)->first_edge,                             \
			 *end_of_##each = each + graph_node(graph, index)->edge_count;             \
	     each < end_of_##each; each++)
