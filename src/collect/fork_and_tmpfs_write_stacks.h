/*
 * Samples which lines start processes or write to tmpfs. It runs in short periods, and only while
 * the number of processes or the use of tmpfs is growing.
 */
#pragma once

#include "collect/watched_process.h"

struct sightings {
	GArray *counts; /* counts of the current sampling period */
	GArray *known;  /* counts of the last period that saw any event */
	u32 event_count;
	u64 began_ns; /* start of the current period; 0 between periods */
	u64 last_ns;  /* time of the latest event */
	u64 due_ns, rest_ns;
	double known_s; /* length of the period that `known` covers */
};

void sightings_open(struct sightings *sightings);
void sightings_close(struct sightings *sightings);

/* Starts and ends the sampling periods. Call it after each sample. */
void sightings_steer(struct sightings *sightings, struct kernel *kernel, bool is_wanted);
void sightings_handle(struct sightings *sightings, const struct watched *process,
		      const struct sighting_event *event);
void sightings_describe(const struct sightings *sightings, struct snapshot *sample);
