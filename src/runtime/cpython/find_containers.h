/* Finds the containers that can be reached from a CPython's roots, each by a shortest path. */
#pragma once

#include "runtime/cpython/heap.h"

#define NO_PARENT UINT32_MAX

enum node_role {
	ROLE_OBJECT,
	ROLE_MODULES, /* sys.modules */
	ROLE_FRAME,
	ROLE_GLOBALS, /* a frame's globals, if its module is not in sys.modules */
};

struct scan_node {
	u64 address : 56;
	u64 role : 8;
	u32 parent; /* an index into `nodes`, or NO_PARENT */
	u32 edge;   /* a hash of the edge from the parent */
};

struct scan_container {
	u32 node;
	enum object_kind kind;
	s64 length;
};

struct python_scan {
	GArray *nodes;      /* struct scan_node, those nearest to a root first */
	GArray *containers; /* struct scan_container, in that order */
	u64 object_count;
	bool partial;  /* the scan stopped at a limit */
	bool is_brief; /* it left out the libraries' modules and classes */
};

/* Stops early once `*cancelled` is set, which another thread may do. */
void python_scan_run(struct python_heap *heap, bool is_brief, const int *cancelled,
		     struct python_scan *out);
void python_scan_clear(struct python_scan *scan);

static inline const struct scan_node *python_scan_node(const struct python_scan *scan, u32 index)
{
	return &g_array_index(scan->nodes, struct scan_node, index);
}

/* Finds the edge from `parent` whose hash is `edge`. If several match, prefers one to `child`. */
bool python_scan_follow(struct python_heap *heap, const struct scan_node *parent, u32 edge,
			u64 child, struct python_edge *out);

/*
 * Returns the current length of the container that an edge from `parent` leads to, or -1. It uses
 * uncached reads, for a variable that is reassigned so often that cached pages are out of date.
 */
s64 python_scan_refetch(const struct python_heap *heap, const struct scan_node *parent, u32 edge,
			enum object_kind kind, u64 *address);

struct python_path {
	char *name; /* to be freed */
	u32 steps;
	bool in_user_code; /* the path starts in one of the user's modules or functions */
};

/* Follows a node's path again to name it. False if the path no longer leads there. */
bool python_scan_path(struct python_heap *heap, const struct python_scan *scan, u32 node,
		      struct python_path *out);
