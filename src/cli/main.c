/* The entry point: sets the process up, and runs the command that the arguments name. */
#include <fcntl.h>
#include <signal.h>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/output_file.h"
#include "target/nvml.h"
#include "target/nvml_subprocess.h"
#include "target/tool_memory_usage.h"

static void do_nothing(G_GNUC_UNUSED int signal_number)
{
}

/*
 * Makes a failed write return an error instead of killing us. An empty handler is used because the
 * command that we start would inherit SIG_IGN.
 */
static void survive_write_signals(void)
{
	static const int numbers[] = {SIGPIPE, SIGXFSZ};
	struct sigaction action = {.sa_handler = do_nothing, .sa_flags = SA_RESTART}, given;

	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		if (!sigaction(numbers[i], NULL, &given) && given.sa_handler != SIG_IGN)
			sigaction(numbers[i], &action, NULL);
}

/*
 * Opens /dev/null on any of stdin, stdout and stderr that is closed. Otherwise the next file that
 * we open would get that descriptor, and receive our reports or messages.
 */
static void occupy_closed_streams(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDONLY);
	while (fd >= 0 && fd <= STDERR_FILENO);
	close_fd(&fd);
}

static enum exit_code describe_self(enum command command)
{
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(Sink) sink = NULL;

	if (command == COMMAND_HELP)
		options_help(text);
	else
		g_string_append(text, "memleak-gpu " VERSION "\n");
	return exit_code_of(sink_open(NULL, false, &sink) ?: sink_append(sink, text));
}

static int run(const struct options *options)
{
	switch (options->command) {
	case COMMAND_WATCH:
	case COMMAND_CHECK:
		return command_watch(options);
	case COMMAND_TOP:
		return command_top(options);
	case COMMAND_REPORT:
		return command_report(options);
	case COMMAND_DIFF:
		return command_diff(options);
	case COMMAND_DOCTOR:
		return command_doctor(options);
	case COMMAND_CENSUS:
		return command_census(options);
	default:
		return describe_self(options->command);
	}
}

int main(int argc, char **argv)
{
	struct options options;

	if (gpu_helper_is_called(argv))
		return gpu_helper_serve(NVML_LIBRARY);
	occupy_closed_streams();
	survive_write_signals();
	if (options_parse(argc, argv, &options))
		return EXIT_USAGE;
	log_set_verbose(options.view.verbose);

	/*
	 * A watch calls own_memory_open() later, so that the command it starts does not inherit our
	 * OOM score adjustment.
	 */
	bool is_watch = command_watches(options.command) || options.command == COMMAND_TOP;
	struct own_memory *own = is_watch ? NULL : own_memory_open();
	int code = run(&options);

	own_memory_close(own);
	options_clear(&options);
	return code;
}
