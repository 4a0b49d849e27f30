/* The end of `check`: one line that says what was decided, and the exit status. */
#pragma once

#include "cli/options.h"
#include "diagnose/check_verdict.h"

enum exit_code check_conclude(struct gate_verdict verdict, const struct options *options,
			      bool command_failed);
