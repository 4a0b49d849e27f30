/* How closely each layer of a process is followed, and when it last started afresh. */
#pragma once

#include "books/process.h"

/* Fills in the mode of `out`, and the mode and generation of each of its layers. */
void modes_describe(const struct books_options *options, const struct process_books *process,
		    struct process *out);
