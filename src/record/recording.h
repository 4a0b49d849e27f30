/* Reading the reports in a recording, or in saved --json output. */
#pragma once

#include "model/snapshot.h"

struct stamp {
	s64 unix_time_ms;
	double elapsed_s;
};

struct recording;

/* Fails unless there is a whole report, and warns if only some can be read. Logs why. */
int recording_open(const char *path, struct catalog *catalog, struct recording **out);
void recording_close(struct recording *recording);

/* struct stamp, one for each report, in the file's order. Never empty. */
const GArray *recording_stamps(const struct recording *recording);
/* Whether it is saved JSON, which has only the stacks that were listed. */
bool recording_is_json(const struct recording *recording);
/* A new snapshot, or NULL after a warning. It is quickest to ask in rising order. */
struct snapshot *recording_read(struct recording *recording, u32 index);

typedef struct recording Recording;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recording, recording_close)
