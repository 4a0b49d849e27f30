/* What the blocks that survived brief windows add to growth that something else has measured. */
#pragma once

#include "diagnose/causes.h"

/*
 * Moves the cause to the line whose blocks survive at about the cause's rate, and returns whether
 * there is such a line. The size and the rate stay as they are.
 */
bool survivors_claim(struct cause *cause);
/* Notes the layer that agrees with the cause's line, or else the line with the most survivors. */
void survivors_corroborate(struct cause *cause);
/* For pages whose faults went unseen: takes a line from those that were seen, or from windows. */
void survivors_name_unseen(struct cause *cause);
