/*
 * Targets for the uprobe self-test. The kernel emulates the first instruction of one, and
 * single-steps that of the other.
 */
#pragma once

void trial_emulated(void);
void trial_stepped(void);
