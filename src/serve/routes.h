/* What each URL answers. A document is made once for each report, and only if someone asks. */
#pragma once

#include <microhttpd.h>

#include "model/view.h"

struct routes;

/*
 * With `loopback_only`, a request for any other host name is refused. With a `token`, so is one
 * that does not show it, but for the health check.
 */
struct routes *routes_open(const struct view_options *options, bool loopback_only,
			   const char *token);
void routes_close(struct routes *routes);

/* For any thread. It never waits for a request. */
void routes_publish(struct routes *routes, const GPtrArray *series);
/* For one thread only. */
enum MHD_Result routes_answer(struct routes *routes, struct MHD_Connection *connection,
			      const char *method, const char *path);
