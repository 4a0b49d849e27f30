/* The secret that a client of --listen must show, and the file that holds it. */
#pragma once

#include "base/base.h"

/* Sets `out` to a new random token, to be freed. Logs nothing. */
int token_make(char **out);
/* Sets `out` to a new string. A missing file is made, with a random token. Logs why it fails. */
int token_load(const char *path, char **out);
bool token_equal(const char *a, const char *b);
/* Whether an Authorization header (may be NULL) has the token, as Bearer or as a Basic password. */
bool token_is_in(const char *token, const char *authorization);
