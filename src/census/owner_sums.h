/* Per-owner sums. A *tally* sums the nodes that are assigned to one owner during a census. */
#pragma once

#include "census/owner_tree.h"
#include "model/snapshot.h"

#define NO_TALLY UINT32_MAX
#define MIXED_DEVICES (-2)
/* Sharing is reported if at least this fraction of a variable is shared. */
#define LEAST_SHARED_FRACTION 0.05

#define EMPTY_CACHE_STATEMENT "import torch; torch.cuda.empty_cache()"

struct tally {
	enum owner_kind kind;
	char *name;
	u32 node;           /* a variable's graph node; else NO_NODE */
	GArray *more_nodes; /* u32: further nodes, as for a local in many threads; or NULL */
	bool is_user;
	s64 host_bytes, device_bytes;
	double variance;      /* of host plus device bytes, if partly estimated; else 0 */
	s64 untouched_bytes;  /* non-resident bytes of its large buffers; not in `host_bytes` */
	s32 ordinal;          /* the CUDA ordinal of its GPU; UNKNOWN, or MIXED_DEVICES */
	s64 items, max_items; /* each may be UNKNOWN */
	u32 parent;           /* the tally of the variable that this one is inside; or NO_TALLY */

	/* These are filled in only for the largest owners. */
	const char *type;
	char *contents;
	GString *shared_with;
	char *paths, *release; /* lists joined by LIST_SEPARATOR; or NULL */
	enum route route;
	s64 retained_bytes, retained_device_bytes;
	enum tensor_role role;
	/* The part of `device_bytes` in gradients, which are freed in each step. */
	s64 gradient_bytes;
};

struct tallies {
	GArray *all;
	u32 *of_node;
	u32 interpreter; /* the index of the tally for everything too small or generic to name */
};

struct tallies tallies_open(u32 node_count);
void tallies_close(struct tallies *tallies);
/* Takes ownership of `name`. */
u32 tallies_add(struct tallies *tallies, enum owner_kind kind, char *name);

/*
 * Adds a node to the variable of that name, which it creates if needed. So a local that many
 * threads have is one owner.
 */
struct tally *tallies_for_variable(struct tallies *tallies, const char *name, u32 node);

static inline struct tally *tally_at(const struct tallies *tallies, u32 index)
{
	return &g_array_index(tallies->all, struct tally, index);
}

static inline s64 tally_bytes(const struct tally *tally)
{
	return tally->host_bytes + tally->device_bytes;
}

static inline s64 tally_error_bytes(const struct tally *tally)
{
	return (s64)MIN(__builtin_sqrt(tally->variance), (double)tally_bytes(tally));
}

/* Whether deleting the variable is known to leave at least LEAST_SHARED_FRACTION of it alive. */
bool tally_is_shared(const struct tally *tally);
/* Whether the owner `inner` is the variable `outer`, or a part of that variable. */
bool tally_is_inside(const struct tallies *tallies, u32 inner, u32 outer);
void tally_add_device_bytes(struct tally *tally, s32 ordinal, s64 bytes);

/* The state that the stages of a census share. */
struct survey {
	struct census_subject *subject;
	struct graph graph;
	struct tree tree;
	struct tallies tallies;
	s64 least_bytes;    /* the smallest size at which an owner is listed by name */
	bool is_for_growth; /* a verdict is waiting, so work that it does not need is skipped */
	bool has_frozen_objects;
};

/* Reads the Python object of a node again. False if it is none, or has been freed since. */
static inline bool survey_object(const struct survey *survey, u32 node, struct python_object *out)
{
	return python_heap_object(survey->subject->python,
				  node_address(graph_node(&survey->graph, node)), out) &&
	       out->type == graph_label(&survey->graph, node)->type;
}

/* gc.collect() skips the objects that existed when gc.freeze() was called, as vLLM does. */
static inline const char *collect_statement(const struct survey *survey)
{
	return survey->has_frozen_objects ? "import gc; gc.unfreeze(); gc.collect()"
					  : "import gc; gc.collect()";
}
