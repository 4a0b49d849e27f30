/* The event loop of `top` while nothing is being watched. */
#pragma once

#include "top/top.h"

/* TOP_NOTHING once the deadline has passed. A signal that would end us is TOP_QUIT. */
struct top_request await_request(struct top *top, int signal_fd, u64 deadline_ns);
