#include "probe/attachment.h"

#include "probe/links.h"

struct pass {
	enum uprobe_program program;
	bool with_return_probe; /* which of the probes it takes */
};

/*
 * A function that may not have a return probe never goes into a session: the kernel arms the return
 * unless every session at that address declines, and another process's would not be asked.
 */
static const struct pass session_passes[] = {{PROGRAM_ENTRY, false}, {PROGRAM_SESSION, true}};
static const struct pass plain_passes[] = {
	{PROGRAM_ENTRY, false}, {PROGRAM_RETURN, true}, {PROGRAM_ENTRY, true}};

static int attach_pass(struct link_request request, const GArray *probes, const struct pass *pass,
		       bool extras, link_receiver *receive, void *context)
{
	g_autofree u64 *offsets = g_new(u64, probes->len), *cookies = g_new(u64, probes->len);
	u32 count = 0;

	array_for_each(const struct probe, probe, probes) {
		offsets[count] = probe->file_offset;
		cookies[count] = probe->hook.cookie;
		count += probe->with_return_probe == pass->with_return_probe &&
			 probe->is_extra == extras;
	}
	request.at_return = pass->program == PROGRAM_RETURN;
	request.count = link_takes_many(request.program) ? count : 1;
	for (u32 done = 0; done < count; done += request.count) {
		request.offsets = offsets + done;
		request.cookies = cookies + done;
		int fd = link_open(&request);

		if (fd < 0)
			return fd;
		if (!receive(fd, extras, context))
			return -ECANCELED;
	}
	return 0;
}

int attach_plan(const struct kernel *kernel, pid_t pid, const struct plan *plan, enum source source,
		link_receiver *receive, void *context)
{
	bool sessions = kernel_features(kernel)->sessions;
	const struct pass *passes = sessions ? session_passes : plain_passes;
	size_t count = sessions ? G_N_ELEMENTS(session_passes) : G_N_ELEMENTS(plain_passes);
	int error = 0;

	/* Extras get links of their own. */
	for (size_t i = 0; i < 2 * count && !error; i++) {
		const struct pass *pass = &passes[i % count];
		struct link_request request = {
			.program = kernel_program(kernel, pass->program),
			.file_fd = plan->file_fd,
			.pid = pid,
		};

		error = attach_pass(request, plan->probes[source], pass, i >= count, receive,
				    context);
	}
	return error;
}
