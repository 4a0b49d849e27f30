/* What is opened once for a watch, and used for every process in it. */
#pragma once

#include "census/holders.h"
#include "collect/gpu.h"
#include "collect/mapped_code.h"
#include "collect/options.h"
#include "probe/governor.h"
#include "target/cgroups.h"

struct resources {
	struct collector_options options; /* less the layers that do not work here */
	GPtrArray *notes;                 /* char *: which those are, and why */
	struct selector *selector;
	struct holders *holders; /* or NULL */
	struct closer *closer;
	struct image_context context;
	struct features features;
	bool has_features;        /* they are tried when the probes are first loaded */
	u32 max_blocks;           /* the option's, or fewer if memory was short */
	bool probes_await_memory; /* they would work, but our allowance has no room for them */
	bool were_probes_unloaded;
	u64 past_drops[DROP_COUNT]; /* of probes that have been unloaded */
	/* These two and the context's kernel are NULL if there are no probes. */
	struct ring_reader *ring_reader;
	struct governor *governor;
	struct cgroups *cgroups;
	struct gpus *gpus;
	struct tracker *tracker;
};

/* Loads the BPF programs, or does without them, and logs why it fails. It must be closed even then.
 */
int resources_open(struct resources *resources, const struct collector_options *options,
		   struct catalog *catalog);
void resources_close(struct resources *resources);
/* These fail as kernel_open() does. No process may be governed, or have its state in the kernel. */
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

/* Without probes nobody pays anything, and only the limit is left. */
static inline struct shared_costs resources_costs(const struct resources *resources)
{
	return resources->governor
		       ? governor_shared_costs(resources->governor)
		       : (struct shared_costs){.limit_pct = resources->options.limit.first_pct};
}
