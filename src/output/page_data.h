/* The JSON data that the HTML page draws. Its format is internal; only --json is stable. */
#pragma once

#include <json-c/json.h>
#include <math.h>

#include "model/comparison.h"
#include "model/report_history.h"
#include "output/export.h"

/* `comparison` is NULL unless the page shows a diff. */
json_object *page_data_new(const GPtrArray *series, const struct comparison *comparison,
			   const struct view_options *options);

/* Adds "timeline" and "events". */
void page_put_timeline(json_object *page, const GPtrArray *series,
		       const struct view_options *options);
/* Returns the bytes that the finding's source line held at each point of the timeline. */
json_object *page_history_new(const GPtrArray *series, const struct finding *finding);

/*
 * Stores stacks compactly: each frame is written once, and stacks form a tree that shares their
 * common callers.
 */
struct page_stacks;

/* Adds "frames" and "nodes", which are appended to until page_stacks_close(). */
struct page_stacks *page_stacks_open(json_object *page);
void page_stacks_close(struct page_stacks *stacks);
/* Adds the stack's index in the page's tree of frames ("node"), that of the frame to show first
 * ("lead"), and "truncated". `stack` may be NULL. */
void page_put_stack(struct page_stacks *stacks, json_object *object, const struct stack *stack);
/*
 * Like page_put_stack() for `row->stack`. Also adds the row's layer, kind and device, and whether
 * its size is an estimate.
 */
void page_put_place(struct page_stacks *stacks, json_object *object, const struct row *row);

/* Adds what was held at each point of the timeline: "lines", "past_stacks" and "past_censuses". */
void page_put_moments(json_object *page, struct page_stacks *stacks, const GPtrArray *series,
		      const struct view_options *options);
void page_put_comparison(json_object *page, struct page_stacks *stacks,
			 const struct comparison *comparison, const struct view_options *options);
void page_put_ranks(json_object *page, const GPtrArray *series);
void page_put_tenants(json_object *page, const struct snapshot *snapshot);
void page_put_peaks(json_object *page, const struct snapshot *snapshot);
void page_put_segments(json_object *page, const struct snapshot *snapshot);

/* These helpers omit a value that is NULL, false or unknown. */

static inline void page_put_text(json_object *object, const char *key, const char *raw)
{
	g_autofree char *text = export_printable(raw);

	if (raw)
		json_object_object_add(object, key, json_object_new_string(text));
}

static inline void page_put_flag(json_object *object, const char *key, bool value)
{
	if (value)
		json_object_object_add(object, key, json_object_new_boolean(true));
}

static inline void page_put_integer(json_object *object, const char *key, s64 value)
{
	json_object_object_add(object, key, json_object_new_int64(value));
}

static inline void page_put_known(json_object *object, const char *key, s64 value)
{
	if (value != UNKNOWN)
		page_put_integer(object, key, value);
}

static inline void page_put_real(json_object *object, const char *key, double value)
{
	char text[G_ASCII_DTOSTR_BUF_SIZE];

	g_ascii_formatd(text, sizeof(text), "%.9g", value);
	if (isfinite(value))
		json_object_object_add(object, key, json_object_new_double_s(value, text));
}

/* These return the new child, which its parent owns. */

static inline json_object *page_put(json_object *object, const char *key, json_object *child)
{
	json_object_object_add(object, key, child);
	return child;
}

static inline json_object *page_append_object(json_object *array)
{
	json_object *child = json_object_new_object();

	json_object_array_add(array, child);
	return child;
}

/* These are defined in page_census.c. */
void page_append_census(json_object *list, const struct snapshot *snapshot,
			const struct census *census, u32 most_owners);
/* Adds "ledger", and "last_censuses" for the processes that have ended. */
void page_put_ledger(json_object *page, struct page_stacks *stacks,
		     const struct snapshot *snapshot);
/* `owners` is an array of struct census_owner. */
void page_put_owners(json_object *parent, const GPtrArray *owners);
void page_put_statement(json_object *parent, const char *key, const struct statement *statement);
