/* The secret that a client of --listen must show, and the file that holds it. */
#pragma once

#include "base/base.h"

/* Sets `out` to a new string. A missing file is made, with a random token. Logs why it fails. */
int token_load(const char *path, char **out);
/* Whether an Authorization header, or NULL, has it: as a bearer token, or as a Basic password. */
bool token_is_in(const char *token, const char *authorization);
