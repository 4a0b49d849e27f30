/* Parses the values of --pid, and detects a second pid given in place of the interval. */
#pragma once

#include "target/selector.h"

/* Adds the pids of a list with commas or white space between them. False if it is malformed. */
bool pids_add(struct target_options *target, const char *list);
/*
 * Checks the argument that directly follows a pid. Logs and returns -EINVAL if it is clearly
 * another pid, as from -p $(pgrep python), and warns if it may be one.
 */
int pids_check_interval(const struct target_options *target, const char *word);
