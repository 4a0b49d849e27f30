/* From the books to a snapshot. Taking one changes nothing. */
#pragma once

#include "books/books.h"

struct books_query {
	u64 now_ns;
	u64 older_ns; /* 0 leaves each row's young part at zero, which saves a pass over blocks */
	bool with_blocks; /* list the largest blocks that are old enough */
	bool is_last;     /* show the processes that have just ended, if no other is left */
};

/* Each trace that ledger_list_unnamed() gives must have been given its stack. */
struct snapshot *books_snapshot(const struct books *books, const struct books_query *query);
