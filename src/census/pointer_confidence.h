/* Decides how far each word that looked like a pointer is to be believed. */
#pragma once

#include "census/graph.h"

/*
 * An object counts the references to it. Once better edges account for all of those, a word that
 * has its address is stale or borrowed. A block with no count is taken to have one owner.
 */
void census_grade_edges(struct graph *graph);
