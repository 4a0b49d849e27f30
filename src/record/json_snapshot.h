/* From one report of --json back to a snapshot. */
#pragma once

#include <json.h>

#include "record/recording.h"

/* -EAGAIN if it is no report, -EPROTONOSUPPORT if its schema is newer than ours. */
int stamp_from_json(json_object *report, struct stamp *stamp);
struct snapshot *snapshot_from_json(json_object *report, struct catalog *catalog);
