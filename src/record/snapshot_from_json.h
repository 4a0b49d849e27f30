/* Converts one report of --json output back to a snapshot. */
#pragma once

#include <json.h>

#include "record/recording.h"

/*
 * Returns -EAGAIN if the value is not a report, -EPROTONOSUPPORT if its schema is newer than ours.
 */
int stamp_from_json(json_object *report, struct stamp *stamp);
struct snapshot *snapshot_from_json(json_object *report, struct catalog *catalog);
