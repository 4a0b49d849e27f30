/*
 * Empties the ring on a thread of its own, into a bounded backlog, so that no event is lost while
 * the main thread loads a table or writes a report.
 */
#pragma once

#include "probe/bpf_object.h"

struct ring_reader;

int ring_reader_open(struct kernel *kernel, struct ring_reader **out);
void ring_reader_close(struct ring_reader *ring_reader);

/* Returns a descriptor that is readable while events are pending. */
int ring_reader_fd(const struct ring_reader *ring_reader);
/* Adds a record of our own, after every event that BPF has sent so far. Any thread may call it. */
void ring_reader_inject(struct ring_reader *ring_reader, const void *record, size_t size);

typedef void event_handler(const struct event *event, size_t size, void *context);

/* Hands over, in order, the events sent before this call. */
void ring_reader_deliver(struct ring_reader *ring_reader, event_handler *handle, void *context);
