/* The checks of `memleak-gpu doctor`. Each prints one line, and a fix if it has one. */
#pragma once

#include "base/base.h"

enum health {
	HEALTH_OK,
	HEALTH_ABSENT,  /* the feature is not present, which is not a problem */
	HEALTH_LIMITED, /* watching works, with less detail or at a higher cost */
	HEALTH_BROKEN,  /* watching does not work */
	HEALTH_COUNT,
};

struct checkup {
	u32 counts[HEALTH_COUNT];
	bool avoid_return_probes; /* applies to processes that have a seccomp filter */
};

void checkup_line(struct checkup *checkup, enum health health, const char *subject,
		  const char *format, ...) G_GNUC_PRINTF(4, 5);
/* Prints how to fix the problem on the previous line. */
void checkup_fix(const char *format, ...) G_GNUC_PRINTF(1, 2);

void doctor_check_machine(struct checkup *checkup);
void doctor_check_gpus(struct checkup *checkup);
void doctor_check_process(struct checkup *checkup, pid_t pid);
