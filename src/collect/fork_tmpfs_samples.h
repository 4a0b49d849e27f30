/* Brief looks at which lines start processes or write to tmpfs, taken while those pile up. */
#pragma once

#include "collect/watched_process.h"

struct sightings {
	GArray *counts; /* of the look that is under way */
	GArray *known;  /* the same, of the last look that saw anything */
	u32 event_count;
	u64 began_ns; /* 0 between looks */
	u64 last_ns;  /* of the latest sighting */
	u64 due_ns, rest_ns;
	double known_s; /* how long that look took */
};

void sightings_open(struct sightings *sightings);
void sightings_close(struct sightings *sightings);

/* Starts and ends the looks. Call it after each sample. */
void sightings_steer(struct sightings *sightings, struct kernel *kernel, bool is_wanted);
void sightings_handle(struct sightings *sightings, const struct watched *process,
		      const struct sighting_event *event);
void sightings_describe(const struct sightings *sightings, struct snapshot *sample);
