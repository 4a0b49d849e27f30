/* The server that --listen and --token-file ask for. */
#pragma once

#include "cli/options.h"
#include "serve/server.h"

/*
 * Under sudo, the token file and the socket are opened as the user who ran sudo. Logs why it fails.
 */
int listen_open(const struct options *options, struct server **out);
