/* The state of the heap walk, and the functions that add edges from the node being read. */
#pragma once

#include "census/type_names.h"

/* A group of similar containers, such as the rows of a table. */
struct container_sort {
	u64 key;
	u64 read_items;
};

struct graph_walk {
	struct census_subject *subject;
	struct graph *graph;
	struct labeller labeller;
	struct table running_frames; /* by address */
	/* Bytes searched for pointers although they looked like data. */
	u64 searched_data_bytes;
	bool is_past_reachable; /* the nodes still to be read are unreachable from any root */
	bool is_early;          /* set while fast_changing_roots.c reads, without the cache */
	/* While libraries' objects are skipped: the addresses of the user's modules' names. Else
	 * NULL. */
	GHashTable *user_modules;
	u32 current;
	u32 root_count; /* the number of module and namespace nodes, which come first */

	/* The fields below control sampling, which keeps a large census within its limits. */
	bool reads_every_item;
	struct table container_sorts; /* struct container_sort */
	u32 sampled_count;            /* the number of nodes read that represent several objects */
	u32 guessed_count;            /* the number of nodes found through words in native blocks */
};

/* Returns the node for an address that is known to be a Python object. */
u32 walk_object(struct graph_walk *walk, u64 address);

/*
 * Adds an edge for a word that may be a pointer, if it points near the start of a block. With
 * `beyond_blocks`, it may also point to a Python object or a part of a tensor outside the heap's
 * blocks. Returns whether it pointed to such a node.
 */
bool link_word(struct graph_walk *walk, u64 word, enum edge_strength strength, bool beyond_blocks);
/*
 * Like link_word(), with STRENGTH_GUESSED. A word that points deeper into a block gets a
 * STRENGTH_INNER edge, which only keeps the block from being reported as lost.
 */
bool link_guess(struct graph_walk *walk, u64 word, bool beyond_blocks);
/*
 * Calls link_guess() on each word of a range. It may stop early if the range looks like plain data.
 */
void link_words(struct graph_walk *walk, struct address_range range);
/* These two add an edge to a host or GPU buffer that the current node owns. */
void link_data(struct graph_walk *walk, u64 address, u64 size_bytes);
void link_device(struct graph_walk *walk, u64 address, u64 size_bytes, u32 ordinal);
/*
 * Like link_data(), for a buffer that has no spare capacity. If its heap block is much larger, the
 * block belongs to a pool, and the buffer gets only its own bytes.
 */
void link_fixed_data(struct graph_walk *walk, u64 address, u64 size_bytes);

/* Each of these reads the current node, and adds its edges. */
void read_node(struct graph_walk *walk);
void read_native_node(struct graph_walk *walk);
/* `size_bytes` is 0 if it is not known. */
void read_torch_node(struct graph_walk *walk, u64 size_bytes);

/* Reads the nodes from `first` on, and those that they lead to. Returns the new node count. */
u32 read_nodes_from(struct graph_walk *walk, u32 first);

/* Reads the frames, and the objects near the user's variables, before they change. */
void read_near_user(struct graph_walk *walk);
