/*
 * Opens the links for one binary's probes of one event source, in an order that misses no recorded
 * block's free.
 */
#include "probe/attachment.h"

#include "probe/probe_groups.h"

struct pass {
	enum uprobe_program program;
	bool with_return_probe; /* attach the probes whose flag of this name has this value */
};

/*
 * A function that must not have a return probe is never attached as a uprobe session. The kernel
 * arms the return probe unless every session at that address declines, and a session attached for
 * another process is not asked.
 */
static const struct pass session_passes[] = {{PROGRAM_ENTRY, false}, {PROGRAM_SESSION, true}};
static const struct pass plain_passes[] = {
	{PROGRAM_ENTRY, false}, {PROGRAM_RETURN, true}, {PROGRAM_ENTRY, true}};

/*
 * A return probe that is a perf event runs for every probed process, so its cookie holds the pid
 * that it is for.
 */
static u64 cookie_of(const struct probe *probe, const struct pass *pass, pid_t pid)
{
	union hook hook = probe->hook;

	if (pass->program == PROGRAM_RETURN)
		hook.owner_pid = pid;
	return hook.cookie;
}

static int attach_pass(const struct kernel *kernel, struct link_request request, pid_t pid,
		       const GArray *probes, const struct pass *pass, bool extras,
		       link_receiver *receive, void *context)
{
	struct probe_groups *groups = kernel_features(kernel)->groups;
	g_autofree u64 *offsets = g_new(u64, probes->len), *cookies = g_new(u64, probes->len);
	u32 count = 0;

	array_for_each(const struct probe, probe, probes) {
		offsets[count] = probe->file_offset;
		cookies[count] = cookie_of(probe, pass, pid);
		count += probe->with_return_probe == pass->with_return_probe &&
			 probe->is_extra == extras;
	}
	request.at_return = pass->program == PROGRAM_RETURN;
	request.count = groups || link_takes_many(request.program) ? count : 1;
	for (u32 done = 0; done < count; done += request.count) {
		request.offsets = offsets + done;
		request.cookies = cookies + done;
		int fd = groups ? probe_groups_join(groups, &request, kernel_sites_fd(kernel))
				: link_open(&request);

		if (fd < 0)
			return fd;
		if (!receive(fd, extras, context))
			return -ECANCELED;
	}
	return 0;
}

/*
 * A multi-link puts breakpoints in the address space of the main thread, which has none once it has
 * exited. A bare perf event puts them in any thread's, and the link then sees their hits.
 */
static int plant_breakpoints(pid_t thread, const struct plan *plan, enum source source,
			     link_receiver *receive, void *context)
{
	array_for_each(const struct probe, probe, plan->probes[source]) {
		int fd = breakpoint_open(plan->file_fd, probe->file_offset, thread);

		if (fd < 0)
			return fd;
		if (!receive(fd, probe->is_extra, context))
			return -ECANCELED;
	}
	return 0;
}

int attach_plan(const struct kernel *kernel, pid_t pid, pid_t thread, const struct plan *plan,
		enum source source, link_receiver *receive, void *context)
{
	bool sessions = kernel_features(kernel)->sessions;
	bool multi_links = kernel_features(kernel)->multi_links;
	const struct pass *passes = sessions ? session_passes : plain_passes;
	size_t count = sessions ? G_N_ELEMENTS(session_passes) : G_N_ELEMENTS(plain_passes);
	int error = 0;

	/* The optional probes (`is_extra`) get links of their own, in a second set of passes. */
	for (size_t i = 0; i < 2 * count && !error; i++) {
		const struct pass *pass = &passes[i % count];
		struct link_request request = {
			.program = kernel_program(kernel, pass->program),
			.file_fd = plan->file_fd,
			.pid = multi_links ? pid : thread,
		};

		error = attach_pass(kernel, request, pid, plan->probes[source], pass, i >= count,
				    receive, context);
	}
	if (!error && multi_links && thread != pid)
		error = plant_breakpoints(thread, plan, source, receive, context);
	return error;
}
