/* Finds attributes of a model's layers that keep autograd graphs alive, as a running mean may. */
#pragma once

#include "census/owner_sums.h"

/*
 * Reports each such attribute separately, as `model.mean`, or as `model.*.mean` for all layers that
 * have it.
 */
void census_name_module_graphs(struct survey *survey);
