/* The field offsets in CPython's structures, with one column for each version. */
#include "runtime/cpython/layout.h"

#include <string.h>

#define FREE_THREADED_COLUMN (CPYTHON_NEWEST_MINOR - CPYTHON_OLDEST_MINOR + 1)
#define VERSION_COUNT (FREE_THREADED_COLUMN + 1)
/* Marks an offset that is read from word `index` of the interpreter's _Py_DebugOffsets. */
#define OWN(index) (-(index))
#define FIELD(name) offsetof(struct cpython_layout, name)

/* clang-format off */
static const struct field {
	size_t offset;
	short values[VERSION_COUNT];
} fields[] = {
	/*                                     3.9 3.10 3.11 3.12  3.13     3.14     3.15    3.14t */
	{FIELD(stack.minor),                 {  9,  10,  11,  12,      13,      14,      15,      14}},
	{FIELD(stack.runtime_interpreters),  { 32,  32,  40,  40, OWN( 5), OWN( 5), OWN( 5), OWN( 5)}},
	{FIELD(stack.runtime_gil),           {352, 352, 360,   0,       0,       0,       0,       0}},
	{FIELD(stack.interpreter_next),      {  0,   0,   0,   0, OWN( 8), OWN( 8), OWN( 8), OWN( 8)}},
	{FIELD(stack.interpreter_threads),   {  8,   8,  16,  72, OWN( 9), OWN( 9), OWN( 9), OWN( 9)}},
	{FIELD(stack.interpreter_gil),       {  0,   0,   0, 384, OWN(14), OWN(15), OWN(15), OWN(15)}},
	{FIELD(stack.gil_holder),            {  8,   8,   8,   8,       8,       8,       8,      16}},
	{FIELD(stack.thread_next),           {  8,   8,   8,   8, OWN(21), OWN(24), OWN(24), OWN(24)}},
	{FIELD(stack.thread_interpreter),    { 16,  16,  16,  16, OWN(22), OWN(25), OWN(25), OWN(25)}},
	{FIELD(stack.thread_frame),          { 24,  24,  56,  56, OWN(23), OWN(26), OWN(26), OWN(26)}},
	{FIELD(stack.thread_pthread),        {176, 176, 152, 136, OWN(24), OWN(27), OWN(30), OWN(27)}},
	{FIELD(stack.thread_serial),         {256, 256, 240, 224,     224,     224,     248,     224}},
	{FIELD(stack.thread_gilstate_count), {160, 160, 136,   0,       0,       0,       0,       0}},
	{FIELD(stack.cframe_frame),          {  0,   0,   8,   0,       0,       0,       0,       0}},
	{FIELD(stack.frame_previous),        { 24,  24,  48,   8, OWN(29), OWN(32), OWN(40), OWN(32)}},
	{FIELD(stack.frame_code),            { 32,  32,  32,   0, OWN(30), OWN(33), OWN(41), OWN(33)}},
	{FIELD(stack.frame_position),        {104,  96,  56,  56, OWN(31), OWN(34), OWN(42), OWN(34)}},
	{FIELD(stack.frame_entry),           {  0,   0,  68,  70, OWN(33), OWN(36), OWN(44), OWN(36)}},
	{FIELD(stack.code_name),             {112, 112, 120, 120, OWN(36), OWN(41), OWN(49), OWN(41)}},
	{FIELD(stack.code_file),             {104, 104, 112, 112, OWN(35), OWN(40), OWN(48), OWN(40)}},
	{FIELD(stack.code_lines),            {120, 120, 136, 136, OWN(38), OWN(43), OWN(51), OWN(43)}},
	{FIELD(stack.code_first_line),       { 40,  40,  72,  68, OWN(39), OWN(44), OWN(52), OWN(44)}},
	{FIELD(stack.code_version),          {  0,   0,   0,  92,      92,      92,      92,     108}},
	{FIELD(stack.code_bytecode),         {  0,   0, 184, 192, OWN(43), OWN(48), OWN(56), OWN(48)}},
	{FIELD(stack.ascii_text),            { 48,  48,  48,  40, OWN(70), OWN(80), OWN(92), OWN(80)}},
	{FIELD(stack.object_extra),          {  0,   0,   0,   0,       0,       0,       0,      16}},
	{FIELD(stack.frame_copy_index),      {  0,   0,   0,   0,       0,       0,       0, OWN(38)}},
	{FIELD(stack.code_copies),           {  0,   0,   0,   0,       0,       0,       0, OWN(49)}},
	{FIELD(stack.frame_variables),       {360, 352,  72,  72, OWN(32), OWN(35), OWN(43), OWN(35)}},
	{FIELD(compact_text),                { 72,  72,  72,  56,      56,      56,      56,      72}},
	{FIELD(interpreter_modules),         {856, 856, 888, 944, OWN(11), OWN(12), OWN(12), OWN(12)}},
	{FIELD(frame_globals),               { 48,  48,   8,  24,      24,      24,      24,      24}},
	{FIELD(code_argument_count),         { 16,  16,  56,  52,      52,      52,      52,      68}},
	{FIELD(code_stack_size),             { 32,  32,  68,  64,      64,      64,      64,      80}},
	{FIELD(code_constants),              { 56,  56,  24,  24,      24,      24,      24,      40}},
	{FIELD(code_names),                  { 64,  64,  32,  32,      32,      32,      32,      48}},
	{FIELD(code_variable_names),         { 72,  72,  96,  96, OWN(41), OWN(46), OWN(54), OWN(46)}},
	{FIELD(code_cell_names),             { 88,  88,   0,   0,       0,       0,       0,       0}},
	{FIELD(code_free_names),             { 80,  80,   0,   0,       0,       0,       0,       0}},
	{FIELD(function_code),               { 16,  48,  48,  48,      48,      48,      48,      64}},
	{FIELD(function_defaults),           { 32,  56,  56,  56,      56,      56,      56,      72}},
	{FIELD(function_keyword_defaults),   { 40,  64,  64,  64,      64,      64,      64,      80}},
	{FIELD(function_closure),            { 48,  72,  72,  72,      72,      72,      72,      88}},
	{FIELD(generator_frame),             { 16,  16,  80,  72,      72,      72,      72,      88}},
	{FIELD(generator_state),             {  0,   0,  75,  67,      67,      67,      67,      83}},
	{FIELD(generator_finished),          {  0,   0,   1,   1,       1,       1,       5,       1}},
	{FIELD(tuple_items),                 { 24,  24,  24,  24, OWN(51), OWN(57), OWN(69), OWN(57)}},
	{FIELD(type_shared_keys),            {864, 872, 872, 880,     880,     880, OWN(67),     896}},
	{FIELD(values_items),                {  0,   0,   0,   0,       8,       8,       8,       8}},
	{FIELD(type_id),                     {  0,   0,   0,   0,       0,       0,       0,     952}},
	{FIELD(code_id),                     {  0,   0,   0,   0,       0,       0,       0,     200}},
	{FIELD(thread_bytes),                {  0,   0,   0,   0,       0,       0,       0, OWN(22)}},
	{FIELD(thread_counts),               {  0,   0,   0,   0,       0,       0,       0,   14664}},
	{FIELD(managed_dict_lead),           {  0,   0,  24,  24,      24,      24,      24,       8}},
	{FIELD(collector_lead),              { 16,  16,  16,  16,      16,      16,      16,       0}},
	{FIELD(string_kind_bit),             {  2,   2,   2,   2,       2,       2,       2,       8}},
	{FIELD(has_mimalloc),                {  0,   0,   0,   0,       0,       0,       0,       1}},
};
/* clang-format on */

static bool has_cookie(const __u64 debug_offsets[CPYTHON_DEBUG_WORDS])
{
	return debug_offsets && !memcmp(debug_offsets, "xdebugpy", sizeof(*debug_offsets));
}

bool cpython_layout_is_free_threaded(const __u64 debug_offsets[CPYTHON_DEBUG_WORDS])
{
	return has_cookie(debug_offsets) && debug_offsets[2];
}

bool cpython_layout_of(unsigned minor, const __u64 debug_offsets[CPYTHON_DEBUG_WORDS],
		       struct cpython_layout *out)
{
	bool is_free_threaded = minor >= 13 && cpython_layout_is_free_threaded(debug_offsets);
	struct python_process trial;

	if (minor < CPYTHON_OLDEST_MINOR || minor > CPYTHON_NEWEST_MINOR ||
	    (is_free_threaded && minor != CPYTHON_FREE_THREADED_MINOR))
		return false;
	for (size_t i = 0; i < sizeof(fields) / sizeof(*fields); i++) {
		short listed = fields[i].values[is_free_threaded ? FREE_THREADED_COLUMN
								 : minor - CPYTHON_OLDEST_MINOR];

		if (listed < 0 && !has_cookie(debug_offsets))
			return false;
		__u64 value = listed < 0 ? debug_offsets[-listed] : (__u64)listed;
		__u16 narrow = value;

		if (narrow != value)
			return false;
		memcpy((char *)out + fields[i].offset, &narrow, sizeof(narrow));
	}
	return cpython_layout_describe(out, &trial);
}

/* Returns the size in bytes from the start of a structure to the end of its last listed word. */
static unsigned span_bytes(const __u16 *offsets, size_t count)
{
	unsigned last = 0;

	for (size_t i = 0; i < count; i++)
		last = offsets[i] > last ? offsets[i] : last;
	return last / 8 * 8 + 8;
}

#define SPAN_BYTES(...)                                                                            \
	span_bytes((__u16[]){__VA_ARGS__}, sizeof((__u16[]){__VA_ARGS__}) / sizeof(__u16))

bool cpython_layout_describe(const struct cpython_layout *layout, struct python_process *out)
{
	const struct python_layout *at = &layout->stack;
	unsigned thread = SPAN_BYTES(at->thread_next, at->thread_interpreter, at->thread_frame,
				     at->thread_pthread, at->thread_gilstate_count);
	unsigned frame = SPAN_BYTES(at->frame_previous, at->frame_code, at->frame_position,
				    at->frame_entry, at->frame_copy_index);
	unsigned code = SPAN_BYTES(at->code_name, at->code_file, at->code_lines,
				   at->code_first_line, at->code_version, at->code_copies);
	unsigned limit = PYTHON_PIECE_WORDS * 8;

	out->layout = *at;
	out->thread_bytes = thread;
	out->frame_bytes = frame;
	out->code_bytes = code;
	return thread < limit && frame < limit && code < limit;
}
