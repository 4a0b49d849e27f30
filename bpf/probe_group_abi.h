/*
 * A probe group is many uprobes in one trace event, which share one attach cookie. This is how BPF
 * tells them apart. See probe/probe_groups.h.
 */
#pragma once

#include "bpf/types.h"

/*
 * The limit on entry probes in all groups together. A C library has about 10, and libcuda about 50.
 */
#define MAX_GROUPED_SITES 8192

struct site_key {
	__u64 group_cookie;
	__u64 file_offset;
};

_Static_assert(sizeof(struct site_key) == 16, "both sides must agree");
