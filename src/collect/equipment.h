/* What is opened once for a watch, and used for every process in it. */
#pragma once

#include "census/holders.h"
#include "collect/gpu.h"
#include "collect/image.h"
#include "collect/options.h"
#include "probe/governor.h"
#include "target/cgroups.h"

struct equipment {
	struct collector_options options; /* less the layers that do not work here */
	GPtrArray *notes;                 /* char *: which those are, and why */
	struct selector *selector;
	struct holders *holders; /* or NULL */
	struct closer *closer;
	struct image_context context;
	/* These two and the context's kernel are NULL if there are no probes. */
	struct drain *drain;
	struct governor *governor;
	struct cgroups *cgroups;
	struct gpus *gpus;
	struct books *books;
};

/* Loads the BPF programs, or does without them, and logs why it fails. It must be closed even then.
 */
int equipment_open(struct equipment *equipment, const struct collector_options *options,
		   struct catalog *catalog);
void equipment_close(struct equipment *equipment);

static inline bool equipment_has(const struct equipment *equipment, enum layer layer)
{
	return equipment->options.layers & LAYER_BIT(layer);
}

static inline bool equipment_has_probes(const struct equipment *equipment)
{
	return equipment->context.kernel;
}

/* Without probes nobody pays anything, and only the limit is left. */
static inline struct shared_costs equipment_costs(const struct equipment *equipment)
{
	return equipment->governor
		       ? governor_shared_costs(equipment->governor)
		       : (struct shared_costs){.limit_pct = equipment->options.limit.first_pct};
}
