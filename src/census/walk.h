/* Builds the graph of a process: first all that its roots lead to, then every other block. */
#pragma once

#include "census/graph.h"
#include "census/target_process.h"

void census_walk(struct census_subject *subject, struct graph *graph);
