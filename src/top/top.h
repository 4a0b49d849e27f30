/* The full-screen view of `top`: a list of jobs, the report of one job, and the key bindings. */
#pragma once

#include "model/filter_and_sort.h"

enum top_source {
	TOP_CHOOSING, /* nothing is watched yet: the user picks a process from the list */
	TOP_LIVE,
	TOP_ENDED, /* the target has ended, and its last report stays on screen */
	TOP_RECORDING,
};

/* A request, made by a key press, to the code that supplies the reports. */
struct top_request {
	enum {
		TOP_NOTHING,
		TOP_QUIT,
		TOP_WATCH,
		TOP_CENSUS,
		TOP_SEEK,
	} kind;
	pid_t pid;
	int steps; /* for TOP_SEEK: how many reports to move; negative is backwards */
};

struct top;

/* Takes the terminal over. Call before any thread starts. Logs why it fails. */
int top_open(const struct view_options *options, struct top **out);
void top_close(struct top *top);

/* Shows a report. A change of `source` resets the view. `snapshot` is NULL if there is none yet. */
void top_show(struct top *top, enum top_source source, const struct snapshot *snapshot);
/* Keeps the report, and says that no more will come. */
void top_note_end(struct top *top);
/* Handles pending keys and resizes. Call it when stdin is readable, and every TOP_PERIOD_MS. */
struct top_request top_step(struct top *top);
#define TOP_PERIOD_MS 250
