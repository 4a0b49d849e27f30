/* Recognises Ray's ObjectRefs, each of which keeps an object in a store outside the process. */
#pragma once

#include "census/owner_sums.h"

/*
 * Whether the container's newest items bring new ObjectRefs with them: as the items themselves, as
 * their keys, or inside them. One ObjectRef that all of the items share does not count.
 */
bool ray_references_pile_up(struct python_heap *heap, const struct python_object *container);
/* Adds a note that names the container with most ObjectRefs, which is too small to be an owner. */
void census_note_ray_references(struct survey *survey, struct snapshot *out);
