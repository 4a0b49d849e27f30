/* HTTP, on threads of its own: no client can hold up the caller. */
#pragma once

#include "model/view.h"

struct server;

/*
 * `listen` is as address_parse() reads it. If `token` is NULL, source text is served on loopback to
 * root and to the user whose rights this thread has for files; on another address, a token is made
 * for it and printed. Logs why it fails.
 */
int server_open(const char *listen, const char *token, const struct view_options *options,
		struct server **out);
/* Serves a copy of `series` from now on. */
void server_publish(struct server *server, const GPtrArray *series, bool is_last);
/* The TCP port that it listens on, which the kernel chose if `listen` said 0. */
u16 server_port(const struct server *server);
/* If a page is open, this waits until it has had time to fetch the last report. Call it before the
 * catalog closes. Accepts NULL. */
void server_close(struct server *server);
