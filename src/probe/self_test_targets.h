/* Functions that exist to be probed, by their first instruction. */
#pragma once

void trial_emulated(void);
void trial_stepped(void);
