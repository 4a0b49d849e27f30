/*
 * Our definitions in tracefs's `uprobe_events`. A definition places no breakpoint and runs nothing,
 * but no descriptor owns it, so it would outlive us. A child process therefore removes ours if we
 * are killed, and each start removes those of every copy of the tool that has ended.
 */
#pragma once

#include "base/base.h"

struct uprobe_events;

/*
 * This forks, so call it while the process uses little memory. Tracefs need not be mounted. Returns
 * NULL if tracefs is unavailable.
 */
struct uprobe_events *uprobe_events_open(void);
/* Call it after every event has been removed. */
void uprobe_events_close(struct uprobe_events *events);

/*
 * Defines one trace event with a probe at each offset, under a `number` that is not in use. Returns
 * the kernel's id for it, or a negative errno. Any thread may call this and uprobe_events_remove().
 */
int uprobe_events_define(const struct uprobe_events *events, u32 number, int file_fd,
			 bool at_return, const u64 *offsets, u32 count);
/* Call it once no perf event is open on that trace event. */
void uprobe_events_remove(const struct uprobe_events *events, u32 number);
