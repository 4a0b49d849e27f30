/*
 * The async writer writes text on its own thread, so that the caller does not block when the reader
 * of the output stops reading. Text that is queued but not yet written is the *backlog*. Any thread
 * may send text.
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

/* Queues `data` and takes ownership of it. Never waits for the write. */
void async_writer_send(struct async_writer *async_writer, GString *data);
/*
 * Like async_writer_send(), but waits up to 100 ms for the write if there was no backlog. Text sent
 * to several async writers then arrives in order, as long as their readers keep up.
 */
void async_writer_send_in_order(struct async_writer *async_writer, GString *data);

/* Whether the backlog is so large that the sender should drop output and count what it drops. */
bool async_writer_is_full(struct async_writer *async_writer);
size_t async_writer_backlog_bytes(struct async_writer *async_writer);
/* The error of the first write that failed, or 0. Nothing is written after that. */
int async_writer_error(struct async_writer *async_writer);

/* Writes all of `data` to `fd`, which may be non-blocking. Returns 0 or a negative errno. */
int write_whole(int fd, const GString *data);
