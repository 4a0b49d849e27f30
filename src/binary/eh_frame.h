/* The entries of .eh_frame, and the programs in them. */
#pragma once

#include "base/byte_reader.h"
#include "bpf/unwind_rule.h"

/* Bytes of the file, and the address at which they are loaded. */
struct eh_bytes {
	const u8 *data;
	u64 size, address;
};

/* A common information entry: what the entries of many functions share. */
struct eh_common {
	u64 code_alignment;
	s64 data_alignment;
	u64 return_register;
	u8 pointer_encoding, handlers_encoding;
	bool has_augmentation, has_handlers, is_signal_frame;
	struct reader program;
};

/* One record of .eh_frame, not yet parsed: a common entry (CIE) or a function's entry (FDE). */
struct eh_record {
	u64 common_address; /* 0 if it is itself a common entry */
	u64 next_address;
	struct reader body;
};

struct eh_function {
	u64 address, size_bytes;
	u64 handlers_address; /* of its table in .gcc_except_table, or 0 */
	struct reader program;
};

/* False at the terminator, and for a record that does not lie within `bytes`. */
bool eh_read_record(const struct eh_bytes *bytes, u64 address, struct eh_record *out);
bool eh_read_common(const struct eh_bytes *bytes, u64 address, struct eh_common *out);
bool eh_read_function(const struct eh_bytes *bytes, const struct eh_record *record,
		      const struct eh_common *common, struct eh_function *out);
/*
 * `reader` must lie within `bytes`. An encoding that is not absolute or pc-relative sets
 * `reader->failed`.
 */
u64 eh_read_pointer(const struct eh_bytes *bytes, struct reader *reader, u8 encoding);

/*
 * Receives the rule that applies from `offset` in the function onward. Offsets start at 0 and
 * strictly increase.
 */
typedef void eh_row_fn(u64 offset, const struct unwind_rule *rule, void *context);

/*
 * Runs a function's call frame program, and passes each rule to `emit`. If the program is damaged,
 * the rest of the function gets UNWIND_NONE.
 */
void eh_run(const struct eh_common *common, const struct eh_function *function, eh_row_fn *emit,
	    void *context);
