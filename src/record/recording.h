/* Reading the reports in a recording, or in saved --json output. */
#pragma once

#include "model/snapshot.h"

struct stamp {
	s64 unix_time_ms;
	double elapsed_s;
};

struct recording;

/*
 * Receives each recorded input of the diagnosis (a sample). `take` must add a reference to keep
 * one.
 */
struct sample_sink {
	void (*take)(struct snapshot *sample, void *context);
	void *context;
};

/*
 * Fails unless the file has a complete report, and warns if only some can be read. Logs failures.
 */
int recording_open(const char *path, struct catalog *catalog, struct recording **out);
void recording_close(struct recording *recording);

/* struct stamp, one for each report, in the file's order. Never empty. */
const GArray *recording_stamps(const struct recording *recording);
/* Why the file ends early, such as "is cut short"; or NULL. */
const char *recording_trouble(const struct recording *recording);
/* Whether it is saved JSON, which has only the stacks that were listed. */
bool recording_is_json(const struct recording *recording);
/* False for saved JSON, and for a recording of format 1. */
bool recording_has_samples(const struct recording *recording);
/*
 * After this call, reading a report first passes to `samples` every recorded input of the
 * diagnosis, up to the one that the report was made from.
 */
void recording_follow_samples(struct recording *recording, struct sample_sink samples);
/*
 * Returns report number `index` as a new snapshot, or NULL after a warning. Reading in ascending
 * order is fastest.
 */
struct snapshot *recording_read(struct recording *recording, u32 index);
/*
 * A faster recording_read(). The result may have only totals, processes, GPU accounts and findings.
 */
struct snapshot *recording_read_outline(struct recording *recording, u32 index);

typedef struct recording Recording;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recording, recording_close)
