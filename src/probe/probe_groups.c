/*
 * Creates a probe group (one trace event with many uprobes) when its first process joins, and
 * destroys it when the last one leaves.
 */
#include "probe/probe_groups.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "bpf/probe_group_abi.h"
#include "probe/uprobe_events.h"

#define EXIT_POLL_US 100

struct probe_groups {
	struct closer *closer;
	struct uprobe_events *events;
	GMutex lock;            /* protects the fields below, and each group's `members` */
	GHashTable *by_request; /* struct probe_group, by what describe() gives */
	u32 last_number;
};

struct probe_group {
	struct probe_groups *groups;
	GBytes *description;
	u32 members, number;
	u64 cookie;
	int event_id, link_fd, sites_fd;
	GArray *site_offsets; /* u64: the file offsets that were added to the map `sites_fd` */
};

static void free_groups(void *data)
{
	struct probe_groups *groups = data;

	uprobe_events_close(groups->events);
	g_hash_table_unref(groups->by_request);
	g_mutex_clear(&groups->lock);
	g_free(groups);
}

struct probe_groups *probe_groups_open(struct closer *closer)
{
	struct uprobe_events *events = uprobe_events_open();

	if (!events)
		return NULL;
	struct probe_groups *groups = g_new0(struct probe_groups, 1);

	groups->closer = closer;
	groups->events = events;
	groups->by_request = g_hash_table_new(g_bytes_hash, g_bytes_equal);
	g_mutex_init(&groups->lock);
	closer_own(closer, free_groups, groups);
	return groups;
}

/*
 * Requests with the same description can share a group. The file is known by its descriptor as well
 * as its inode, since on an overlay or a network file system two files can show the same numbers.
 */
static GBytes *describe(const struct link_request *request)
{
	GByteArray *bytes = g_byte_array_new();
	struct stat file = {0};
	struct bpf_prog_info program = {0};

	bpf_obj_get_info_by_fd(bpf_program__fd(request->program), &program,
			       &(u32){sizeof(program)});
	fstat(request->file_fd, &file);
	u64 head[] = {program.id, request->at_return, request->file_fd, file.st_dev, file.st_ino};

	g_byte_array_append(bytes, (const u8 *)head, sizeof(head));
	g_byte_array_append(bytes, (const u8 *)request->offsets, request->count * sizeof(u64));
	if (!request->at_return)
		g_byte_array_append(bytes, (const u8 *)request->cookies,
				    request->count * sizeof(u64));
	return g_byte_array_free_to_bytes(bytes);
}

static int open_member(const struct probe_group *group, pid_t thread, bool places_breakpoints)
{
	/* The program runs whether or not the event is enabled. */
	struct perf_event_attr attr = {.type = PERF_TYPE_TRACEPOINT,
				       .size = sizeof(attr),
				       .config = group->event_id,
				       .disabled = true,
				       .enable_on_exec = !places_breakpoints};
	int fd = (int)syscall(SYS_perf_event_open, &attr, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

struct linking {
	struct probe_group *group;
	int program_fd;
	pid_t thread;
};

/*
 * The program needs a perf event that lasts as long as the group. That event is opened for this
 * thread, which then exits, so the event refers to no address space and places no breakpoint.
 */
static void *link_program(void *data)
{
	struct linking *linking = data;
	struct probe_group *group = linking->group;
	auto_fd int event_fd = open_member(group, 0, false);

	linking->thread = gettid();
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = group->cookie);
	group->link_fd = event_fd < 0 ? event_fd
				      : bpf_link_create(linking->program_fd, event_fd,
							BPF_PERF_EVENT, &options);
	return NULL;
}

static int add_sites(struct probe_group *group, const struct link_request *request)
{
	for (u32 i = 0; i < request->count; i++) {
		struct site_key key = {group->cookie, request->offsets[i]};
		int error = bpf_map_update_elem(group->sites_fd, &key, &request->cookies[i], 0);

		if (error)
			return error;
		g_array_append_val(group->site_offsets, key.file_offset);
	}
	return 0;
}

static int start_group(struct probe_group *group, const struct link_request *request)
{
	struct linking linking = {group, bpf_program__fd(request->program), 0};
	int error = request->at_return ? 0 : add_sites(group, request);

	if (error)
		return error;
	group->event_id =
		uprobe_events_define(group->groups->events, group->number, request->file_fd,
				     request->at_return, request->offsets, request->count);
	if (group->event_id < 0)
		return group->event_id;
	GThread *thread = g_thread_try_new("link", link_program, &linking, NULL);

	if (!thread)
		return -EAGAIN;
	g_thread_join(thread);
	/* A thread can be joined a moment before it has left our address space. */
	while (!tgkill(getpid(), linking.thread, 0))
		g_usleep(EXIT_POLL_US);
	return MIN(group->link_fd, 0);
}

static void end_group(struct probe_group *group)
{
	close_fd(&group->link_fd);
	if (group->event_id >= 0)
		uprobe_events_remove(group->groups->events, group->number);
	array_for_each(const u64, offset, group->site_offsets)
		bpf_map_delete_elem(group->sites_fd, &(struct site_key){group->cookie, *offset});
	close_fd(&group->sites_fd);
	g_array_unref(group->site_offsets);
	g_bytes_unref(group->description);
	g_free(group);
}

/* The caller holds the lock. */
static int add_group(struct probe_groups *groups, const struct link_request *request, int sites_fd,
		     GBytes *description, struct probe_group **out)
{
	struct probe_group *group = g_new(struct probe_group, 1);
	u32 number = ++groups->last_number;

	*group = (struct probe_group){
		.groups = groups,
		.description = g_bytes_ref(description),
		.number = number,
		.cookie = request->at_return ? (u32)request->cookies[0] : number,
		.event_id = -1,
		.link_fd = -1,
		.sites_fd = fcntl(sites_fd, F_DUPFD_CLOEXEC, 0),
		.site_offsets = array_new(u64),
	};
	int error = start_group(group, request);

	if (error) {
		end_group(group);
		return error;
	}
	g_hash_table_insert(groups->by_request, description, group);
	*out = group;
	return 0;
}

static void leave(void *data)
{
	struct probe_group *group = data;

	g_mutex_lock(&group->groups->lock);
	bool was_last = !--group->members;

	if (was_last)
		g_hash_table_remove(group->groups->by_request, group->description);
	g_mutex_unlock(&group->groups->lock);
	if (was_last)
		end_group(group);
}

int probe_groups_join(struct probe_groups *groups, const struct link_request *request, int sites_fd)
{
	g_autoptr(GBytes) description = describe(request);

	g_mutex_lock(&groups->lock);
	struct probe_group *group = g_hash_table_lookup(groups->by_request, description);
	int error = group ? 0 : add_group(groups, request, sites_fd, description, &group);

	if (!error)
		group->members++;
	g_mutex_unlock(&groups->lock);
	if (error)
		return error;
	int fd = open_member(group, request->pid, true);

	if (fd < 0)
		leave(group);
	else
		closer_follow(groups->closer, fd, leave, group);
	return fd;
}
