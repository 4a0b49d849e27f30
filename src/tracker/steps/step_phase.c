/* Recognises the phase of a training step from PyTorch's function and file names in a stack. */
#include "tracker/steps/step_phase.h"

/* Includes the NULL that ends the list. */
#define MAX_NAMES 8
#define NODE_PREFIX "torch::autograd::generated::"

static const struct {
	enum step_mark mark;
	const char *names[MAX_NAMES];
} marks[] = {
	{IN_LOSS,
	 {"cross_entropy", "nll_loss", "log_softmax", "NllLossBackward", "LogSoftmaxBackward"}},
	{IN_CHECKPOINT, {"torch/utils/checkpoint.py"}},
	{IN_AUTOCAST, {"at::autocast::"}},
	{IN_FOREACH, {"_multi_tensor_"}},
	{IN_STATE_SETUP, {"_init_group"}},
};

static const char *const backward_names[] = {"torch::autograd::Engine::", "_engine_run_backward",
					     NULL};

static bool is_function(const struct frame *frame, const char *file, const char *name)
{
	return frame->file && frame->function && strstr(frame->file, file) &&
	       g_str_has_suffix(frame->function, name);
}

/* The innermost known frame decides, since an optimizer may run the whole step as a closure. */
static enum step_phase phase_of(const struct stack *stack)
{
	if (stack_has_mark(stack, backward_names))
		return STEP_BACKWARD;
	for (u32 i = 0; i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];

		if (frame->kind != FRAME_PYTHON)
			continue;
		if (is_function(frame, "", "closure") ||
		    is_function(frame, "/torch/", "_call_impl"))
			break;
		if (is_function(frame, "/torch/optim/", ""))
			return STEP_OPTIMIZER;
		if (is_function(frame, "/torch/nn/modules/", "_apply") ||
		    is_function(frame, "/torch/nn/modules/", "__init__") ||
		    is_function(frame, "", "from_pretrained"))
			return STEP_SETUP;
	}
	return STEP_PLAIN;
}

struct step_call step_call_of(const struct stack *stack)
{
	struct step_call call = {phase_of(stack), 0};

	for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
		if (stack_has_mark(stack, marks[i].names))
			call.marks |= marks[i].mark;
	return call;
}

char *step_operation_of(const struct stack *stack)
{
	for (u32 i = stack->depth; i-- > 0;) {
		const char *name = stack->frames[i]->function;

		if (name && g_str_has_prefix(name, NODE_PREFIX))
			return g_strndup(name + strlen(NODE_PREFIX),
					 strcspn(name + strlen(NODE_PREFIX), ":("));
	}
	return NULL;
}
