/* HTTP, on threads of its own: no client can hold up the caller. */
#pragma once

#include "model/view.h"

struct server;

/* `listen` is [ADDR:]PORT. Logs why it fails. */
int server_open(const char *listen, const struct view_options *options, struct server **out);
/* Serves a copy of `series` from now on. */
void server_publish(struct server *server, const GPtrArray *series);
void server_close(struct server *server);
