/*
 * Unloads the probes during a watch to free their memory, and loads them again later. The tracker
 * keeps its state throughout.
 */
#pragma once

#include "collect/event_dispatch.h"

void probes_unload(struct dispatch *dispatch, struct resources *resources);
/* Returns false, and changes nothing, if the probes cannot be loaded now. */
bool probes_reload(struct dispatch *dispatch, struct resources *resources);
