/* What the readers of nodes share: ways to add an edge from the node that is being read. */
#pragma once

#include "census/labels.h"

/* Containers that are alike, as the rows of a table are. */
struct container_sort {
	u64 key;
	u64 read_items;
};

struct graph_walk {
	struct census_subject *subject;
	struct graph *graph;
	struct labeller labeller;
	struct table running_frames; /* by address */
	u64 searched_data_bytes;     /* for pointers, though it looked like plain data */
	bool is_past_reachable;      /* no root leads to the nodes that are left */
	bool is_early;               /* it reads afresh what is near the user's variables */
	u32 current;
	u32 root_count; /* of the nodes that are modules and namespaces, which come first */

	/* These keep the census of a large process within its limits. */
	bool reads_every_item;
	struct table container_sorts; /* struct container_sort */
	u32 sampled_count;            /* of the nodes that stand for several */
	u32 guessed_count;            /* of the nodes that a word in a native block has led to */
};

/* The node of what is known to be a Python object. */
u32 walk_object(struct graph_walk *walk, u64 address);

/*
 * A word that may be a pointer. It counts if it leads to about the start of a block. With
 * `beyond_blocks` it also counts if it leads to a Python object or a part of a tensor elsewhere.
 * Returns whether it counted.
 */
bool link_word(struct graph_walk *walk, u64 word, enum edge_strength strength, bool beyond_blocks);
/* The same for a mere guess. One that leads further into a block only keeps that from seeming lost.
 */
bool link_guess(struct graph_walk *walk, u64 word, bool beyond_blocks);
/* Offers each word of a range. It may pass over the rest of one that looks like plain data. */
void link_words(struct graph_walk *walk, struct address_range range);
/* Memory that the current node owns. */
void link_data(struct graph_walk *walk, u64 address, u64 size_bytes);
void link_device(struct graph_walk *walk, u64 address, u64 size_bytes, u32 ordinal);

/* Each reads the current node, and adds its edges. */
void read_node(struct graph_walk *walk);
void read_native_node(struct graph_walk *walk);
/* `size_bytes` is 0 if it is not known. */
void read_torch_node(struct graph_walk *walk, u64 size_bytes);

/* Reads the nodes from `first` on, and those that they lead to. Returns how many there are then. */
u32 read_nodes_from(struct graph_walk *walk, u32 first);

/* Reads the frames, and what is near the user's variables, before it changes. */
void read_near_user(struct graph_walk *walk);
