/* Tells which paths to an owner vLLM breaks by itself, once its engine has been deleted. */
#pragma once

#include "census/path_name.h"

struct shutdown_path {
	u32 position;      /* where in `chain` it enters the engine; 0 if shutting down leaves it */
	bool is_finalizer; /* it is the path of the finalizer that shuts the engine down */
};

/* `chain` is an array of u32: the nodes of the path `name`, from its root to the owner. */
struct shutdown_path vllm_shutdown_path(const struct survey *survey, const GArray *chain,
					const struct path_name *name);
