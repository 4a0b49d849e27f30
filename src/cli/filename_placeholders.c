/*
 * Expands the % codes in output paths. With -p, the rank and the pid are those of the target.
 * Otherwise they are our own, and a command that we start inherits the rank.
 */
#include "cli/filename_placeholders.h"

#include "base/log.h"
#include "target/launcher_ranks.h"

static int fill(const char *option, pid_t pid, const char **path, char **owned)
{
	g_autoptr(GString) out = g_string_new(NULL);
	struct launch launch = {0};

	if (!*path || !strchr(*path, '%'))
		return 0;
	for (const char *at = *path; *at; at++) {
		int code = *at == '%' && at[1] && strchr("hrp%", at[1]) ? *++at : 0;

		if (code == 'r')
			launch_read(pid, true, &launch);
		if (code == 'r' && launch.rank == UNKNOWN)
			return log_error(
				-EINVAL,
				"--%s has %%r, but no launcher has set a rank, as srun, mpirun "
				"and torchrun do; use %%h or %%p",
				option);
		if (code == 'h')
			g_string_append(out, g_get_host_name());
		else if (code == 'r' || code == 'p')
			g_string_append_printf(out, "%d", code == 'r' ? launch.rank : pid);
		else
			g_string_append_c(out, *at);
	}
	*path = *owned = g_strdup(out->str);
	return 0;
}

int path_codes_fill(struct options *options)
{
	pid_t pid = options->target.kind == TARGET_PID ? options->target.pid : getpid();

	return fill("output", pid, &options->output_path, &options->owned_paths[0])
		       ?: fill("record", pid, &options->record_path, &options->owned_paths[1]);
}
