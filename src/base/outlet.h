/*
 * Writes on a thread of its own, so that a reader who has stopped reading holds up nobody. What has
 * not been written yet is the backlog. Any thread may send.
 */
#pragma once

#include "base/base.h"

struct outlet;

/* Writes all of `data`, however long that takes. Returns 0 or a negative errno. */
typedef int outlet_writer(void *context, const GString *data);

struct outlet *outlet_open(outlet_writer *write_data, void *context);
/*
 * Returns false if a write is still under way. Its thread is then left to end with the process, so
 * `context` must stay as it is. Accepts NULL.
 */
bool outlet_close(struct outlet *outlet);

/* Takes `data` over, and never waits. */
void outlet_send(struct outlet *outlet, GString *data);
/*
 * The same, but waits a moment if there was no backlog. While readers keep up, what is sent to
 * several outlets then arrives in order.
 */
void outlet_send_in_order(struct outlet *outlet, GString *data);

/* Whether the backlog is so large that the sender should leave things out, and count them. */
bool outlet_is_full(struct outlet *outlet);
size_t outlet_backlog_bytes(struct outlet *outlet);
/* The error of the first write that failed, or 0. Nothing is written after that. */
int outlet_error(struct outlet *outlet);

/* For writers: all of `data` to a descriptor, which may be non-blocking. */
int write_whole(int fd, const GString *data);
