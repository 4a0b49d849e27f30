/*
 * Targets for the uprobe self-test. The kernel emulates the first instruction of trial_emulated(),
 * and single-steps that of trial_stepped().
 */
#pragma once

void trial_emulated(void);
void trial_stepped(void);
