/* The `doctor` command: runs the checks, and sums them up. */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/doctor.h"

enum exit_code command_doctor(const struct options *options)
{
	struct checkup checkup = {0};

	if (options->target.kind == TARGET_PID) {
		struct selector *selector;

		if (selector_open(&options->target, &selector))
			return EXIT_FAILED;
		selector_close(selector);
	}
	puts("This machine");
	doctor_check_machine(&checkup);
	doctor_check_gpus(&checkup);
	for (u32 i = 0; target_pid_at(&options->target, i); i++) {
		printf("\nProcess %d\n", target_pid_at(&options->target, i));
		doctor_check_process(&checkup, target_pid_at(&options->target, i));
	}
	if (checkup.counts[HEALTH_BROKEN]) {
		puts("\nmemleak-gpu cannot watch until the lines marked FAIL are fixed.");
		return EXIT_FAILED;
	}
	puts(checkup.counts[HEALTH_LIMITED]
		     ? "\nmemleak-gpu can watch, with the limits in the lines marked warn."
		     : "\nmemleak-gpu can watch.");
	return EXIT_DONE;
}
