/* Gives the probes' memory back in the middle of a watch, and takes it again. The books go on. */
#pragma once

#include "collect/event_dispatch.h"

void probes_unload(struct dispatch *dispatch, struct resources *resources);
/* Returns false, and changes nothing, if they cannot be loaded now. */
bool probes_reload(struct dispatch *dispatch, struct resources *resources);
