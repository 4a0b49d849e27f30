/* A common interface to the two kinds of file that hold reports: recordings and saved JSON. */
#pragma once

#include <zlib.h>

#include "record/recording.h"

struct source_options {
	gzFile file; /* positioned at the first report, or after a recording's header */
	u32 version; /* of a recording's format */
	struct catalog *catalog;
	struct sample_sink samples;
};

struct source_kind {
	void *(*open)(const struct source_options *options);
	/*
	 * Advances to the next report. Returns -ENOENT at the end, -ENODATA if the file is
	 * truncated, -EBADMSG if it is damaged, -E2BIG beyond our limits, or -EPROTONOSUPPORT if a
	 * newer version wrote it. -EAGAIN means that text other than a report was skipped; call it
	 * again.
	 */
	int (*next)(void *source, struct stamp *stamp);
	/* The report that next() has just stepped to; NULL if it proves to be damaged. */
	struct snapshot *(*snapshot)(void *source, bool is_outline);
	void (*close)(void *source);
};

extern const struct source_kind recorded_source, saved_json_source;
