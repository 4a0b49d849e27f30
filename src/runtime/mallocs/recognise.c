/* The table of allocators' readers, and the choice of the one that fits a process. */
#include "runtime/mallocs/recognise.h"

#include "runtime/mallocs/readers.h"

/* A running job changes a few slabs while they are read, so a layout may have that many misfits. */
#define FITS_PER_MISFIT 8

static const struct malloc_reader readers[] = {
	{&mallocs[MALLOC_JEMALLOC], jemalloc_read, JEMALLOC_LAYOUTS},
	{&mallocs[MALLOC_TCMALLOC], tcmalloc_read, TCMALLOC_LAYOUTS},
	{&mallocs[MALLOC_MIMALLOC], mimalloc_2_read, MIMALLOC_2_LAYOUTS},
	{&mallocs[MALLOC_MIMALLOC], mimalloc_3_read, MIMALLOC_3_LAYOUTS},
};

const struct malloc_reader *malloc_recognise(const struct malloc_reading *reading, u32 *layout)
{
	const struct malloc_reader *best = NULL;
	u64 most_fits = 0;

	for (const struct malloc_reader *reader = readers; reader < readers + G_N_ELEMENTS(readers);
	     reader++) {
		for (u32 i = 0; i < reader->layout_count; i++) {
			struct malloc_reading trial = {reading->memory, reading->maps,
						       reading->resident,
						       .globals = reading->globals};

			reader->read(&trial, i);
			if (trial.fit_count <= most_fits ||
			    trial.fit_count < trial.misfit_count * FITS_PER_MISFIT)
				continue;
			most_fits = trial.fit_count;
			best = reader;
			*layout = i;
		}
	}
	return best;
}
