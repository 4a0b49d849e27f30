/* The two kinds of file that hold reports, behind one interface. */
#pragma once

#include <zlib.h>

#include "record/recording.h"

struct source_options {
	gzFile file; /* it stands at the first report, or after the header of a recording */
	u32 version; /* of a recording's format */
	struct catalog *catalog;
	struct sample_sink samples;
};

struct source_kind {
	void *(*open)(const struct source_options *options);
	/*
	 * Steps to the next report. -ENOENT at the end, -ENODATA if the file is cut short, -EBADMSG
	 * if it is damaged, -E2BIG past our limits, -EPROTONOSUPPORT if a newer version wrote it.
	 * After -EAGAIN, for something in between that is no report, it can go on.
	 */
	int (*next)(void *source, struct stamp *stamp);
	/* The report that next() has just stepped to; NULL if it proves to be damaged. */
	struct snapshot *(*snapshot)(void *source, bool is_outline);
	void (*close)(void *source);
};

extern const struct source_kind recorded_source, saved_json_source;
