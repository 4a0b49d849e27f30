/* The HTTP routes. A document is rendered at most once for each report, and only on request. */
#pragma once

#include <microhttpd.h>

#include "model/filter_and_sort.h"

struct routes;

/* Which clients are allowed access. */
struct audience {
	bool is_local; /* the server is on loopback, or on a Unix socket */
	uid_t caller;  /* with no token, only this user and root get source text */
	char *token;   /* the token that clients must send; or NULL */
	bool token_covers_metrics;
};

struct routes *routes_open(const struct view_options *options, const struct audience *audience);
void routes_close(struct routes *routes);

/* Sets the reports to serve. It may be called from any thread, and never waits for a request. */
void routes_publish(struct routes *routes, const GPtrArray *series, bool is_last);
/* For how long to go on serving, so that an open page gets the last report; 0 if none is open. */
u64 routes_linger_ns(struct routes *routes);
/* Answers one HTTP request. It must always be called from the same thread. */
enum MHD_Result routes_answer(struct routes *routes, struct MHD_Connection *connection,
			      const char *method, const char *path);
