/*
 * Probe groups, which replace uprobe multi-links on kernels that lack them.
 *
 * A probe that is a perf event of its own takes three RCU grace periods to close, under locks that
 * all such events share. A group is one trace event that holds many probes of a file, with the
 * program attached once. A process joins it with one perf event, which puts the breakpoints into
 * that process alone and closes without a grace period. Only destroying the group waits for one,
 * after its last member has left.
 */
#pragma once

#include "probe/links.h"

struct probe_groups;

/*
 * The groups last as long as `closer`. This call forks; see uprobe_events_open(). Returns NULL
 * without tracefs.
 */
struct probe_groups *probe_groups_open(struct closer *closer);

/*
 * Like link_open(), for any number of probes, with a thread as the request's `pid`. Close the
 * descriptor with closer_add(). An entry program gets each probe's cookie from `sites_fd`, the map
 * of bpf/probe_groups.bpf.h. A return program gets the first four bytes of the first cookie.
 */
int probe_groups_join(struct probe_groups *groups, const struct link_request *request,
		      int sites_fd);
