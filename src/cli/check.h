/* The result of the `check` command: one line with the verdict, and the exit status. */
#pragma once

#include "cli/options.h"
#include "diagnose/check_verdict.h"

enum exit_code check_conclude(struct gate_verdict verdict, const struct options *options,
			      bool command_failed);
