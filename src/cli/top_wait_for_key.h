/* Waits for keys in `top` while nothing is being watched. */
#pragma once

#include "top/top.h"

/* Returns TOP_NOTHING once the deadline has passed, and TOP_QUIT for a terminating signal. */
struct top_request await_request(struct top *top, int signal_fd, u64 deadline_ns);
