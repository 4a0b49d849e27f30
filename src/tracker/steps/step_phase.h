/* What part of a training step a stack belongs to. */
#pragma once

#include "model/stack.h"

enum step_phase {
	STEP_PLAIN, /* in none of the other phases, such as computing a loss or loading a batch */
	STEP_SETUP, /* a model is built, loaded or moved */
	STEP_FORWARD,
	STEP_BACKWARD,
	STEP_OPTIMIZER,
};

enum step_mark {
	/* In a loss over all classes, such as cross entropy; forward or backward. */
	IN_LOSS = 1 << 0,
	IN_CHECKPOINT = 1 << 1,
	IN_AUTOCAST = 1 << 2,
	IN_FOREACH = 1 << 3,     /* an optimizer's operation on all parameters at once */
	IN_STATE_SETUP = 1 << 4, /* an optimizer makes its state */
	IN_MODULE = 1 << 5,
};

struct step_call {
	u8 phase; /* enum step_phase; never STEP_FORWARD, which a stack does not always show */
	u8 marks; /* enum step_mark */
};

struct step_call step_call_of(const struct stack *stack);
/* The node of the autograd graph that the stack runs, such as "NllLossBackward0"; to be freed. */
char *step_operation_of(const struct stack *stack);
