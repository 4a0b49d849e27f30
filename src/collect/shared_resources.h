/* Everything that is opened once and shared by all watched processes. */
#pragma once

#include "census/holders.h"
#include "collect/gpu.h"
#include "collect/mapped_code.h"
#include "collect/options.h"
#include "probe/governor.h"
#include "target/cgroups.h"

struct resources {
	struct collector_options options; /* without the layers that do not work here */
	GPtrArray *notes;                 /* char *: which layers are off, and why */
	struct selector *selector;
	struct holders *holders; /* or NULL */
	struct closer *closer;
	struct image_context context;
	struct features features;
	bool has_features; /* set when the probes are first loaded */
	u32 max_blocks;    /* --max-blocks, or fewer if memory was short */
	/* The probes would work, but the memory quota has no room for them. */
	bool probes_await_memory;
	bool were_probes_unloaded;
	u64 past_drops[DROP_COUNT]; /* events lost by probes that have been unloaded */
	/* `ring_reader`, `governor` and `context.kernel` are NULL if there are no probes. */
	struct ring_reader *ring_reader;
	struct governor *governor;
	struct cgroups *cgroups;
	struct gpus *gpus;
	struct tracker *tracker;
};

/*
 * Loads the BPF programs, or continues without them. On failure it logs the reason, and the caller
 * must still call resources_close().
 */
int resources_open(struct resources *resources, const struct collector_options *options,
		   struct catalog *catalog);
void resources_close(struct resources *resources);
/*
 * Load and unload the probes. Loading fails as kernel_open() does. When either is called, no
 * process may be registered with the governor or have its state in a BPF map.
 */
int resources_load_probes(struct resources *resources, char **problem);
void resources_unload_probes(struct resources *resources);

static inline bool resources_has(const struct resources *resources, enum layer layer)
{
	return resources->options.layers & LAYER_BIT(layer);
}

static inline bool resources_has_probes(const struct resources *resources)
{
	return resources->context.kernel;
}

/* Without probes all costs are zero, and only the limit is set. */
static inline struct shared_costs resources_costs(const struct resources *resources)
{
	return resources->governor
		       ? governor_shared_costs(resources->governor)
		       : (struct shared_costs){.limit_pct = resources->options.limit.first_pct};
}
