/*
 * A process's memory as a graph. A *node* is a block, a buffer or another stretch of memory, and no
 * two nodes share a byte once they have been weighed. An *edge* is a pointer from one to another.
 */
#pragma once

#include "census/heap_map.h"
#include "runtime/cpython/heap.h"
#include "runtime/torch/tensors.h"

#define NO_NODE UINT32_MAX

enum node_kind {
	NODE_NATIVE,  /* what C or C++ code has allocated; or a block that has not been read yet */
	NODE_OBJECT,  /* Python's */
	NODE_DATA,    /* a buffer, or another part of its owner. It is never read */
	NODE_DEVICE,  /* the same, on a GPU */
	NODE_FRAME,   /* of a running function */
	NODE_GLOBALS, /* of a library or a program */
	NODE_STACK,   /* of a thread */
};

struct node {
	u64 start : 48;
	u64 lead_bytes : 8; /* the object starts this far in. For NODE_DEVICE, the GPU's ordinal */
	u64 kind : 3;
	u64 is_block : 1; /* it is in the heap map, so it overlaps no other block */
	u64 has_header : 1;
	u64 is_read : 1;
	u64 is_constant : 1; /* a small value that very many refer to; further edges are left out */
	u64 bytes : 48;      /* its size; once weighed, how much of that is resident */
	/* These two are exponents: a value of 3 means 8. */
	u64 scale_bits : 5;  /* roughly how many objects it stands for, which guides the walk */
	u64 stride_bits : 5; /* of a container: one item in so many was read */
	u64 has_unseen_owner : 1; /* it is of a sample, and what was not read refers to it too */
	u32 first_edge, edge_count;
	u32 references; /* by its own count; 0 if it has none */
	u32 label;      /* an index into `labels`; 0 if it has none */
};

/* In the order in which they are believed. */
enum edge_strength {
	STRENGTH_SURE,
	STRENGTH_LIKELY,     /* a word in an object, that has the address of an object */
	STRENGTH_INCIDENTAL, /* sure, but a poor reason to call it the owner: a class, a key */
	STRENGTH_GUESSED,    /* any other word that has the address of a block */
	STRENGTH_INNER,      /* a word with an address far into a block, as Rust's tables have */
	STRENGTH_NONE,       /* a word that other evidence speaks against */
};

struct edge {
	u32 target : 28;
	u32 is_sampled : 1; /* it is an item of a container that has a stride */
	u32 strength : 3;
};

enum label_role {
	LABEL_PLAIN,
	LABEL_ARRAY,
	LABEL_TENSOR, /* the Python object; its TensorImpl has `torch` */
	LABEL_PARAMETER,
	LABEL_EXCEPTION, /* or a traceback */
	LABEL_CODE,
};

/* A Python type or a C++ class. */
struct label {
	char *name;
	const struct python_type *type; /* NULL for C++ */
	enum label_role role;
	enum torch_part torch;
	bool is_arrow, is_arrow_buffer;
	u8 element_bytes;     /* of a buffer of TensorFlow's; else 0 */
	bool is_shared_block; /* of make_shared() */
};

/* A module's globals, or a running function's locals. */
struct namespace
{
	u32 node;
	u64 address; /* of the dict, or of the frame */
	u64 code;    /* of a frame, else 0 */
	bool is_user;
	u32 callback_depth; /* of a frame: how often a library has called the user back, so far */
};

/* A block that no root was seen to lead to, picked at random. */
struct sampled_block {
	u32 node;
	float scale; /* how many such blocks it stands for */
};

struct graph {
	GArray *nodes, *edges, *labels;
	GArray *namespaces;
	GArray *anchors; /* u32: sys.modules and the modules, which are nobody's variables */
	/* By node, an array of struct python_edge: its names as they were when it was read. */
	GHashTable *early_names;
	GHashTable
		*lengths; /* by node, of the longer containers: their lengths when they were read */
	u32 max_nodes;
	bool partial;       /* it stopped at a limit */
	bool lacked_memory; /* that limit was our allowance */
	bool has_unread;    /* a reachable block was not searched for pointers to its end */
	u32 full_node;      /* the latest container that had too many items, plus one */
	struct heap_map heap;
	u32 *block_nodes; /* by a block's number: its node, plus one. NULL for a large heap */
	u32 *slots;       /* the same for the other nodes, as a hash table by `start` */
	u32 slot_count, slots_used;

	/* The two arrays are NULL unless there were too many objects to read them all. */
	GArray *sampled_blocks; /* struct sampled_block */
	u32 reached_count;      /* of the nodes that were found from the roots, which come first */
	float *scales;          /* by node: how many objects it stands for */
};

/* How far a graph had been built. */
struct graph_mark {
	u32 node_count, edge_count;
};

/* Takes `heap` over. */
void graph_open(struct graph *graph, struct heap_map heap, u32 max_nodes);
void graph_close(struct graph *graph);

/* Forgets all that has been read since the mark. */
void graph_rewind(struct graph *graph, struct graph_mark mark);

/* Each of these two adds the node if it is new, and gives NO_NODE at the limit. */
u32 graph_block(struct graph *graph, const struct heap_block *block);
u32 graph_range(struct graph *graph, u64 start, enum node_kind kind);
/* Frames, globals and stacks may overlap other nodes, and are never looked up. */
u32 graph_add(struct graph *graph, struct node node);
/* The node of a Python object, or NO_NODE. */
u32 graph_find_object(const struct graph *graph, u64 address);
/* The node of a buffer that starts there, or of a block of that size; or NO_NODE. */
u32 graph_find_allocation(const struct graph *graph, u64 address, u64 size_bytes);
/* False if the node was not read with its names, which can then be read now. */
bool graph_visit_early_names(const struct graph *graph, u32 node,
			     const struct python_visitor *visitor);
/* Its variables: by their early names, or else as a module has them now. */
void graph_visit_namespace(const struct graph *graph, struct python_heap *python,
			   const struct namespace *namespace, const struct python_visitor *visitor);
/* Of the blocks in use that have no node. */
u32 graph_count_blocks_left(const struct graph *graph);
/* Whether its limit, and the memory that we may take, leave room for so many more nodes. */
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

/* Of a node and of those that it stands for. */
static inline s64 graph_bytes(const struct graph *graph, u32 index)
{
	return (s64)((double)graph_node(graph, index)->bytes * graph_scale(graph, index));
}

static inline s64 graph_count(const struct graph *graph, u32 index)
{
	return (s64)(graph_scale(graph, index) + 0.5);
}

/* 0 for a short container, and for anything else. */
static inline s64 graph_length(const struct graph *graph, u32 index)
{
	return (s64)GPOINTER_TO_SIZE(g_hash_table_lookup(graph->lengths, GUINT_TO_POINTER(index)));
}

/* Adding a label may move the others. */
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

#define graph_for_each_edge(each, graph, index)                                                    \
	for (struct edge *each = (struct edge *)(void *)(graph)->edges->data +                     \
				 graph_node(graph, index)->first_edge,                             \
			 *end_of_##each = each + graph_node(graph, index)->edge_count;             \
	     each < end_of_##each; each++)
