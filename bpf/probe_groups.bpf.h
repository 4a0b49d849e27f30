/*
 * Finds the cookie of the uprobe that was hit, when many uprobes share one trace event (a group).
 */
#pragma once

#include "bpf/probe_group_abi.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define UNKNOWN_SITE (~0ULL)

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1); /* MAX_GROUPED_SITES where groups are used */
	__type(key, struct site_key);
	__type(value, __u64);
} sites SEC(".maps");

/*
 * Returns UNKNOWN_SITE if the probe is not known. While the kernel runs a trace event's program,
 * the thread's `vaddr` points to a record of the probe. Not inlined, so that the key is not on the
 * BPF stack during an unwind: on Linux 6.1 that stack has no room to spare.
 */
static __noinline __u64 cookie_of_site(__u64 group_cookie)
{
	const struct uprobe_dispatch_data *dispatch =
		(void *)bpf_get_current_task_btf()->utask->vaddr;
	struct site_key key = {group_cookie, BPF_CORE_READ(dispatch, tu, offset)};
	const __u64 *cookie = bpf_map_lookup_elem(&sites, &key);

	return cookie ? *cookie : UNKNOWN_SITE;
}
