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
	GPtrArray *notes;                 /* const char *: which those are, and why */
	struct selector *selector;
	struct holders *holders; /* or NULL */
	struct closer *closer;
	struct image_context context;
	struct drain *drain;
	struct governor *governor;
	struct cgroups *cgroups;
	struct gpus *gpus;
	struct books *books;
};

/* Loads the BPF programs, and logs why that fails. It must be closed even then. */
int equipment_open(struct equipment *equipment, const struct collector_options *options,
		   struct catalog *catalog);
void equipment_close(struct equipment *equipment);

static inline bool equipment_has(const struct equipment *equipment, enum layer layer)
{
	return equipment->options.layers & LAYER_BIT(layer);
}
