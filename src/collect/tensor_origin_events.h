/* Tells the tracker which module made each PyTorch tensor. */
#pragma once

#include "collect/watched_process.h"

void step_tensors_handle(struct watched *process, const struct step_tensor_event *event);
