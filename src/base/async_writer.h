/*
 * Writes on a thread of its own, so that a reader who has stopped reading holds up nobody. What has
 * not been written yet is the backlog. Any thread may send.
 */
#pragma once

#include "base/base.h"

struct async_writer;

/* Writes all of `data`, however long that takes. Returns 0 or a negative errno. */
typedef int async_write_function(void *context, const GString *data);

struct async_writer *async_writer_open(async_write_function *write_data, void *context);
/*
 * Returns false if a write is still under way. Its thread is then left to end with the process, so
 * `context` must stay as it is. Accepts NULL.
 */
bool async_writer_close(struct async_writer *async_writer);

/* Takes `data` over, and never waits. */
void async_writer_send(struct async_writer *async_writer, GString *data);
/*
 * The same, but waits a moment if there was no backlog. While readers keep up, what is sent to
 * several outlets then arrives in order.
 */
void async_writer_send_in_order(struct async_writer *async_writer, GString *data);

/* Whether the backlog is so large that the sender should leave things out, and count them. */
bool async_writer_is_full(struct async_writer *async_writer);
size_t async_writer_backlog_bytes(struct async_writer *async_writer);
/* The error of the first write that failed, or 0. Nothing is written after that. */
int async_writer_error(struct async_writer *async_writer);

/* For writers: all of `data` to a descriptor, which may be non-blocking. */
int write_whole(int fd, const GString *data);
