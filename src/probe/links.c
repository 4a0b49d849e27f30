/* The system calls behind each kind of link, and the pool that closes them. */
#include "probe/links.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/syscall.h>

#define CLOSER_THREADS 48
#define UPROBE_PMU "/sys/bus/event_source/devices/uprobe/type"
#define PERF_UPROBE_AT_RETURN 1
#define MULTI_AT_RETURN 1

/* The part of union bpf_attr that BPF_LINK_CREATE reads for a multi-link. */
struct multi_link_attr {
	u32 program_fd, target_fd, attach_type, link_flags;
	u64 path, offsets, counter_offsets, cookies;
	u32 count, flags, pid, unused;
};

bool link_takes_many(const struct bpf_program *program)
{
	return bpf_program__expected_attach_type(program) >= ATTACH_UPROBE_MULTI;
}

static int open_multi(const struct link_request *request, const char *path)
{
	struct multi_link_attr attr = {
		.program_fd = bpf_program__fd(request->program),
		.attach_type = bpf_program__expected_attach_type(request->program),
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)request->offsets,
		.cookies = (uintptr_t)request->cookies,
		.count = request->count,
		.flags = request->at_return ? MULTI_AT_RETURN : 0,
		.pid = request->pid,
	};
	int fd = syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof(attr));

	return fd < 0 ? -errno : fd;
}

static int open_event(const char *path, u64 offset, pid_t thread, struct perf_event_attr attr)
{
	g_autofree char *type = NULL;

	if (!g_file_get_contents(UPROBE_PMU, &type, NULL, NULL))
		return -EOPNOTSUPP;
	attr.size = sizeof(attr);
	attr.type = strtoul(type, NULL, 10);
	attr.uprobe_path = (uintptr_t)path;
	attr.probe_offset = offset;
	int fd = syscall(SYS_perf_event_open, &attr, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static int open_single(const struct link_request *request, const char *path)
{
	struct perf_event_attr attr = {.config = request->at_return ? PERF_UPROBE_AT_RETURN : 0};
	/* The link keeps the event alive. */
	auto_fd int event_fd = open_event(path, request->offsets[0], request->pid, attr);

	if (event_fd < 0)
		return event_fd;
	LIBBPF_OPTS(bpf_link_create_opts, options,
		    .perf_event.bpf_cookie = request->cookies ? request->cookies[0] : 0);

	return bpf_link_create(bpf_program__fd(request->program), event_fd, BPF_PERF_EVENT,
			       &options);
}

/* Names the file by its descriptor, since it may be deleted or in another mount namespace. */
static char *path_of(int file_fd)
{
	return g_strdup_printf("/proc/self/fd/%d", file_fd);
}

int breakpoint_open(int file_fd, u64 offset, pid_t thread)
{
	g_autofree char *path = path_of(file_fd);

	return open_event(path, offset, thread, (struct perf_event_attr){.disabled = true});
}

int link_open(const struct link_request *request)
{
	g_autofree char *path = path_of(request->file_fd);

	return link_takes_many(request->program) ? open_multi(request, path)
						 : open_single(request, path);
}

struct closer {
	GThreadPool *pool;
	GMutex lock;
	GHashTable *followed; /* struct closing, by descriptor */
	GArray *owned;        /* struct closing, with no descriptor */
};

struct closing {
	int fd;
	int *pending;
	GDestroyNotify release; /* or NULL */
	void *data;
};

static void close_one(void *data, void *unused G_GNUC_UNUSED)
{
	g_autofree struct closing *closing = data;

	close(closing->fd);
	if (closing->release)
		closing->release(closing->data);
	if (closing->pending)
		g_atomic_int_add(closing->pending, -1);
}

struct closer *closer_open(void)
{
	struct closer *closer = g_new0(struct closer, 1);

	closer->pool = g_thread_pool_new(close_one, NULL, CLOSER_THREADS, FALSE, NULL);
	closer->followed = g_hash_table_new(NULL, NULL);
	closer->owned = array_new(struct closing);
	g_mutex_init(&closer->lock);
	return closer;
}

void closer_follow(struct closer *closer, int fd, GDestroyNotify release, void *data)
{
	struct closing *closing = g_new(struct closing, 1);

	*closing = (struct closing){.release = release, .data = data};
	g_mutex_lock(&closer->lock);
	g_hash_table_insert(closer->followed, GINT_TO_POINTER(fd), closing);
	g_mutex_unlock(&closer->lock);
}

void closer_own(struct closer *closer, GDestroyNotify release, void *data)
{
	struct closing closing = {.release = release, .data = data};

	g_array_append_val(closer->owned, closing);
}

static struct closing *take_closing(struct closer *closer, int fd)
{
	void *closing = NULL;

	g_mutex_lock(&closer->lock);
	g_hash_table_steal_extended(closer->followed, GINT_TO_POINTER(fd), NULL, &closing);
	g_mutex_unlock(&closer->lock);
	return closing ? closing : g_new0(struct closing, 1);
}

void closer_add(struct closer *closer, int fd, int *pending)
{
	if (fd < 0)
		return;
	struct closing *closing = take_closing(closer, fd);

	closing->fd = fd;
	closing->pending = pending;
	if (pending)
		g_atomic_int_inc(pending);
	g_thread_pool_push(closer->pool, closing, NULL);
}

void closer_close(struct closer *closer)
{
	if (!closer)
		return;
	g_thread_pool_free(closer->pool, FALSE, TRUE);
	array_for_each(const struct closing, closing, closer->owned)
		closing->release(closing->data);
	g_array_unref(closer->owned);
	g_hash_table_unref(closer->followed);
	g_mutex_clear(&closer->lock);
	g_free(closer);
}

int link_open_tracing(const struct bpf_program *program)
{
	const char *point = strchr(bpf_program__section_name(program), '/') + 1;
	/* Any other kind of program was given its attach point when it was loaded. */
	bool by_name = bpf_program__type(program) == BPF_PROG_TYPE_RAW_TRACEPOINT;

	return bpf_raw_tracepoint_open(by_name ? point : NULL, bpf_program__fd(program));
}
