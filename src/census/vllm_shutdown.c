/*
 * An engine in the user's own process is also reachable from vLLM's modules, so deleting it seems
 * to free nothing. But a weakref.finalize on its InprocClient calls EngineCore.shutdown(), which
 * makes the worker drop the model and the KV cache. Only a path from that finalizer shows that this
 * release of vLLM has it.
 */
#include "census/vllm_shutdown.h"

#define MAX_BASES 16

/* Each of these objects owns the next. */
static const char *const engine_classes[] = {"InprocClient",      "EngineCore", "Executor",
					     "WorkerWrapperBase", "WorkerBase", NULL};

/* Returns the row of `engine_classes` that the node is an instance of; or NULL. */
static const char *engine_class_of(const struct survey *survey, u32 node)
{
	const struct python_type *type = graph_label(&survey->graph, node)->type;

	for (u32 depth = 0; type && depth < MAX_BASES; type = type->base, depth++)
		for (const char *const *name = engine_classes; *name; name++)
			if (g_str_equal(type->name, *name))
				return *name;
	return NULL;
}

struct shutdown_path vllm_shutdown_path(const struct survey *survey, const GArray *chain,
					const struct path_name *name)
{
	if (!name->root || name->root->is_user)
		return (struct shutdown_path){0};
	bool is_finalizer = g_str_has_prefix(name->text->str, "weakref.finalize._registry[");

	if (!is_finalizer && !g_str_has_prefix(name->text->str, "vllm."))
		return (struct shutdown_path){0};
	for (u32 i = 0; i < chain->len; i++) {
		const char *class_name = engine_class_of(survey, g_array_index(chain, u32, i));

		/* A path through the client keeps the finalizer from running. */
		if (!g_strcmp0(class_name, "InprocClient"))
			break;
		if (class_name)
			return (struct shutdown_path){
				i, is_finalizer && g_str_equal(class_name, "EngineCore")};
	}
	return (struct shutdown_path){0};
}
