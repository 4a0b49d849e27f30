/* The HTTP server. It runs on its own thread, so no client can delay the caller. */
#pragma once

#include "model/filter_and_sort.h"

struct server;

/*
 * `listen` is parsed by address_parse(). If `token` is NULL, a loopback server shows source text
 * only to root and to this thread's filesystem user (fsuid). On any other address, a token is
 * generated to protect source text, and is printed. Logs failures.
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
