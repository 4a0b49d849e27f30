/* Prints the results of the doctor's checks. */
#include "cli/doctor.h"

#include <stdio.h>

#include "base/text.h"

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
