/* The `doctor` command: runs the checks, and prints their results. */
#include "cli/doctor.h"

#include <stdio.h>

#include "base/text.h"
#include "cli/commands.h"

static G_GNUC_PRINTF(1, 0) void print_text(const char *format, va_list arguments)
{
	g_autofree char *raw = g_strdup_vprintf(format, arguments);
	g_autoptr(GString) text = g_string_new(NULL);

	text_append_printable(text, raw);
	puts(text->str);
	fflush(stdout);
}

void checkup_line(struct checkup *checkup, enum health health, const char *subject,
		  const char *format, ...)
{
	static const char *const marks[HEALTH_COUNT] = {"ok", "-", "warn", "FAIL"};
	va_list arguments;

	checkup->counts[health]++;
	printf("  %-5s %-14s  ", marks[health], subject);
	va_start(arguments, format);
	print_text(format, arguments);
	va_end(arguments);
}

void checkup_fix(const char *format, ...)
{
	va_list arguments;

	printf("  %-5s %-14s  fix: ", "", "");
	va_start(arguments, format);
	print_text(format, arguments);
	va_end(arguments);
}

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
		     ? "\nmemleak-gpu can watch, within the limits marked warn."
		     : "\nmemleak-gpu can watch.");
	return EXIT_DONE;
}
