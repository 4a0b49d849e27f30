/* Recognises importing, loading and compiling by the names in a stack. */
#include "diagnose/start_up_phases.h"

/* This count includes the terminating NULL. */
#define MAX_PHASE_MARKS 16

/* Parts of the names of files, functions and modules. */
static const char *const phase_marks[PHASE_NONE][MAX_PHASE_MARKS] = {
	[PHASE_IMPORTING] = {"importlib._bootstrap"},
	[PHASE_LOADING] = {"from_pretrained", "torch/serialization.py", "/safetensors/",
			   "load_state_dict", "load_checkpoint", "/model_loader/",
			   "/keras/src/saving/", "saved_model/load", "datasets/builder.py",
			   "_create_inference_session"},
	/* Only the compilers' own files: checkpointed and compiled code also runs under _dynamo. */
	[PHASE_FIRST_COMPILING] = {"_dynamo/convert_frame", "_dynamo/symbolic_convert",
				   "_dynamo/output_graph", "_dynamo/guards", "_inductor/scheduler",
				   "_inductor/codegen/"},
	[PHASE_COMPILING] = {"jax/_src/compiler", "interpreters/mlir.py", "trace_to_jaxpr",
			     "_pjit_lower", "framework/func_graph.py", "tensorflow::GraphOptimizer",
			     "tensorflow::grappler::", "LibraryRuntime::Instantiate",
			     "llvm::", "mlir::", "dnnl::impl::primitive_cache",
			     "dnnl_primitive_create", "_primitive_desc_create"},
};

enum phase stack_phase(const struct stack *stack, const struct frame **telling)
{
	enum phase found = PHASE_NONE;

	for (u32 i = 0; stack && i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];

		if (frame == stack->lead && frame->origin == ORIGIN_USER &&
		    frame->kind == FRAME_PYTHON)
			break;
		for (enum phase phase = 0; phase <= found && phase < PHASE_NONE; phase++) {
			if (!frame_has_mark(frame, phase_marks[phase]))
				continue;
			found = phase;
			if (telling)
				*telling = frame;
		}
	}
	return found;
}

bool stack_is_in_importer(const struct stack *stack)
{
	for (u32 i = 0; i < stack->depth; i++) {
		if (frame_has_mark(stack->frames[i], phase_marks[PHASE_IMPORTING]))
			return true;
		if (stack->frames[i]->kind == FRAME_PYTHON)
			break;
	}
	return false;
}
