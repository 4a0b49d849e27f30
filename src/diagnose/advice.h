/* The next step, from general rules on what a stack passes through. */
#pragma once

#include "diagnose/causes.h"

/* A static string. */
const char *advice_for(const struct cause *cause);
