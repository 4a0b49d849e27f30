/* The next step. It follows from the cause; a library on the stack may only sharpen it. */
#pragma once

#include "diagnose/causes.h"

void write_advice(GString *out, const struct cause *cause);
