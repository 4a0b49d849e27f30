/* Translates calls into NVIDIA's driver to vendor-neutral facts for the tracker. */
#pragma once

#include "collect/cuda/contexts.h"

struct cuda {
	struct gpu_contexts contexts;
	struct table pools;    /* struct placed */
	struct table captures; /* streams that are being captured into a graph */
	bool saw_graph_memory;
};

void cuda_open(struct cuda *cuda, struct cuda_link link);
/* Drops and frees every record. `cuda` remains usable. */
void cuda_forget(struct cuda *cuda);

void cuda_call(struct cuda *cuda, const struct driver_call *call, struct trace *trace);
/* Whether `call` is an allocation that failed for lack of memory, and that no framework retries. */
bool cuda_is_oom(struct cuda *cuda, const struct driver_call *call, struct trace *trace,
		 struct gpu_oom_fact *out);
