/* The % codes in --output and --record, which give each process of a job its own file. */
#pragma once

#include "cli/options.h"

/* Replaces %h, %r, %p and %% in both paths. Logs why if there is no rank for a %r. */
int path_codes_fill(struct options *options);
