/* The values of --pid, and the slip of giving a second pid where the interval goes. */
#pragma once

#include "target/selector.h"

/* Adds the pids of a list with commas or white space between them. False if it is malformed. */
bool pids_add(struct target_options *target, const char *list);
/*
 * Judges the word that came straight after a pid. Logs and returns -EINVAL if it is surely another
 * pid, as from -p $(pgrep python), and warns if it may be.
 */
int pids_check_interval(const struct target_options *target, const char *word);
