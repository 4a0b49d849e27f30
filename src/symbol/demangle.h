/* A function's name as its author would write it. */
#pragma once

/*
 * Demangles C++ and Rust, and drops symbol versions and the suffixes of a compiler's copies, such
 * as ".cold". Any other name stays as it is. Bounded, and to be freed.
 */
char *demangle(const char *symbol);
