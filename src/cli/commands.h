/* The entry point of each command. Each returns the exit status. */
#pragma once

#include "cli/options.h"
#include "top/top.h"

/* Also runs `check`. It may return the exit status of a command that it started. */
int command_watch(const struct options *options);
enum exit_code command_report(const struct options *options);
enum exit_code command_diff(const struct options *options);
enum exit_code command_census(const struct options *options);
enum exit_code command_doctor(const struct options *options);
enum exit_code command_top(const struct options *options);

/* The same as command_watch(), with the reports shown in `top`, which stays open. */
enum exit_code watch_in_top(const struct options *options, struct top *top);

/* -EPIPE is not a failure: a program such as `head` closes the pipe once it has read enough. */
static inline enum exit_code exit_code_of(int error)
{
	return error && error != -EPIPE ? EXIT_FAILED : EXIT_DONE;
}
