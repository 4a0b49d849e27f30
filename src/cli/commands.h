#pragma once

#include "cli/options.h"

enum exit_code command_watch(const struct options *options);
enum exit_code command_report(const struct options *options);
enum exit_code command_diff(const struct options *options);
enum exit_code command_doctor(const struct options *options);
