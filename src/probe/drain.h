/*
 * Empties the ring on a thread of its own, into a bounded backlog, so that no event is lost while
 * the main thread loads a table or writes a report.
 */
#pragma once

#include "probe/kernel.h"

struct drain;

int drain_open(struct kernel *kernel, struct drain **out);
void drain_close(struct drain *drain);

/* Readable while events wait. */
int drain_fd(const struct drain *drain);
/* Adds a record of our own, after every event that BPF has sent so far. Any thread may call it. */
void drain_inject(struct drain *drain, const void *record, size_t size);

typedef void event_handler(const struct event *event, size_t size, void *context);

/* Hands over, in order, the events sent before this call. */
void drain_deliver(struct drain *drain, event_handler *handle, void *context);
