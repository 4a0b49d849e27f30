/* Opens the file that `report` and `diff` read, whatever its compression or encoding. */
#pragma once

#include <zlib.h>

#include "base/base.h"

/*
 * Opens a file, a pipe or "-" so that it can be rewound, decoding gzip and UTF-16. Logs failures.
 */
int input_open(const char *path, gzFile *out);
