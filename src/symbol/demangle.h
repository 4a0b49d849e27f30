/* Converts a mangled symbol to the name that appears in source code. */
#pragma once

/*
 * Demangles C++ and Rust names, and drops symbol versions and the suffixes of compiler-made clones,
 * such as ".cold". Any other name is unchanged. The length is limited. The caller frees the result.
 */
char *demangle(const char *symbol);
