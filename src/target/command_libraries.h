/* The files that a command will map as it starts, found before it is run. */
#pragma once

#include "base/base.h"

/*
 * A new array of paths: the program that exec will load (for a script, its interpreter), that
 * program's loader if it has one, and then the libraries that the loader says it needs. It is a
 * forecast, and may be empty. `prepare` runs in the loader's process, before its exec.
 */
GPtrArray *program_files(const char *command, GSpawnChildSetupFunc prepare);
