/* Decides how far each word that looked like a pointer is to be believed. */
#pragma once

#include "census/graph.h"

/*
 * Rates each possible pointer. Once more trusted edges explain an object's whole reference count,
 * any other word with its address is a stale or borrowed pointer. A block with no reference count
 * is assumed to have one owner.
 */
void census_grade_edges(struct graph *graph);
