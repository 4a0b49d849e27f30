/*
 * Divides the growth of one total among the owners of that memory, and finds each one's source
 * line.
 */
#include "diagnose/growth_by_owner.h"

#include <math.h>

#include "diagnose/cause_evidence.h"
#include "diagnose/holder_lookup.h"

struct account_rows {
	const struct groups *groups;
	const struct snapshot *sample;
	const struct rise *rise;
	GArray *shares; /* struct line_share; one that has gone to a holder has a fraction of 0 */
	struct line_share largest;
	GArray *rows; /* struct cause */
	double free_per_s, live_per_s;
};

static struct cause row_at(const struct account_rows *account, const struct line_share *share,
			   double bytes_per_s)
{
	const struct rise *rise = account->rise;
	struct cause row = {
		.kind = FINDING_LEAK,
		.layer = share->layer,
		.memory = share->memory,
		.subject = rise->subject,
		.pid = rise->subject->process.pid,
		.on_device = rise_is_on_device(rise),
		.device = rise->device,
		.stack = line_stack(rise, share->line),
		.bytes_per_s = bytes_per_s,
		.since_s = rise->since_s,
		.climb = rise->climb,
		.untouched = rise->place == PLACE_UNTOUCHED,
		.from_windows = share->line && share->line->key.role == ROLE_SURVIVOR,
		.is_first_touch = share->line && share->line->key.layer == LAYER_PAGES,
	};

	if (share->first_touch && !same_line(share->first_touch->stack, row.stack))
		row.first_touch = line_stack(rise, share->first_touch);
	return row;
}

static const struct stack *stack_of(const struct line_share *share)
{
	return share->line ? share->line->stack : NULL;
}

static const struct owner_line *owner_of(const struct account_rows *account,
					 const struct line_share *share)
{
	return line_owner(account->sample,
			  (struct line_place){account->rise->subject->process.pid, stack_of(share),
					      share->layer, rise_is_on_device(account->rise)});
}

/*
 * Returns 1 if the holder is filled on a line of the stack, less if on a later line of the same
 * function, else 0.
 */
static double nearness_of(const struct holder *holder, const struct stack *stack)
{
	double best = 0;

	for (u32 i = 0; stack && holder->kept_at.file && i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];

		if (!g_strcmp0(frame->file, holder->kept_at.file) &&
		    !g_strcmp0(frame->function, holder->kept_at.function) &&
		    frame->line <= holder->kept_at.line)
			best = MAX(best, 1.0 / (1 + holder->kept_at.line - frame->line));
	}
	return best;
}

/*
 * Guesses a holder's line. Python's small objects, and those of an allocator that is not traced,
 * cannot be matched by address. The best line then grows at a similar rate, is near the statement
 * that fills the holder, and belongs to no other owner.
 */
static struct line_share *likeliest_share(const struct account_rows *account,
					  const struct holder *holder, double bytes_per_s)
{
	struct line_share *best = NULL;
	double best_fit = -INFINITY;

	array_for_each(struct line_share, share, account->shares) {
		const struct owner_line *owner = owner_of(account, share);
		double fit = nearness_of(holder, stack_of(share)) +
			     log(subject_line_weight(account->rise->subject, stack_of(share))) -
			     fabs(log(share->fraction * account->live_per_s / bytes_per_s));

		if (fit > best_fit &&
		    (!owner || !share->is_counted || !g_strcmp0(owner->variable, holder->name))) {
			best_fit = fit;
			best = share;
		}
	}
	return best;
}

/* The line that allocated most of a holder's newer blocks, by their addresses; or NULL. */
static const struct owner_line *joined_line(const struct account_rows *account,
					    const struct holder *holder)
{
	const struct owner_line *best = NULL;
	double best_bytes = 0;

	array_for_each(const struct owner_line, line, account->sample->owner_lines) {
		double bytes = (double)line->bytes *
			       subject_line_weight(account->rise->subject, line->stack);

		if (line->pid == holder->pid &&
		    line->on_device == rise_is_on_device(account->rise) &&
		    !g_strcmp0(line->variable, holder->name) && bytes > best_bytes) {
			best = line;
			best_bytes = bytes;
		}
	}
	return best;
}

static struct line_share *share_at(const struct account_rows *account, const struct stack *stack)
{
	array_for_each(struct line_share, share, account->shares)
		if (same_line(stack_of(share), stack))
			return share;
	return NULL;
}

/*
 * Whether to wait for a census to match addresses. A temporary may have been first to touch the
 * heap pages of a holder's new items, so the first-touch line may be wrong. The second census after
 * the verdict is given recent blocks, and can tell.
 */
static bool awaits_addresses(const struct account_rows *account, const struct cause *row)
{
	const struct rise *rise = account->rise;
	const struct census_history *history = &rise->subject->census_history;

	return row->is_first_touch && (row->memory == MEMORY_HEAP || row->memory == MEMORY_PLAIN) &&
	       row->holder->gained_items > 0 && nearness_of(row->holder, row->stack) < 1 &&
	       rise->subject->process.seeks_evidence &&
	       account->groups->now_s - rise->since_s < LONGEST_PATIENCE_S &&
	       !census_log_change(&history->complete, 0, rise->since_s).census_count &&
	       !census_log_change(&history->brief, 0, rise->since_s).census_count;
}

static struct cause row_of_holder(const struct account_rows *account, const struct holder *holder,
				  double bytes_per_s)
{
	const struct owner_line *joined = joined_line(account, holder);
	struct line_share *share = likeliest_share(account, holder, bytes_per_s);

	/*
	 * The probes see only a list's own array, and not the small Python objects that are most of
	 * its memory, so ignore the match by address.
	 */
	if (share && share->memory == MEMORY_PYTHON_ARENA && share->line)
		joined = NULL;
	if (joined)
		share = share_at(account, joined->stack);
	/*
	 * The line that was matched by address may have allocated only the small parts of each
	 * item, in another kind of memory.
	 */
	if (joined && share && share->memory != account->largest.memory &&
	    share->fraction * account->live_per_s < bytes_per_s / MINOR_PARTS)
		share = NULL;
	struct line_share unseen = {.layer = account->largest.layer,
				    .memory = account->largest.memory};
	struct cause row = row_at(account, share ?: &unseen, bytes_per_s);

	row.holder = holder;
	if (share)
		share->fraction = MAX(share->fraction - bytes_per_s / account->live_per_s, 0);
	if (joined) {
		row.stack = share && !row.is_first_touch ? row.stack : joined->stack;
		row.is_joined = true;
		row.is_first_touch = false;
	}
	row.awaits_line = awaits_addresses(account, &row);
	return row;
}

/* The same variable in several objects, filled from the same line, is one bug. */
static bool merge_alike_holders(struct cause *kept, const struct cause *other)
{
	if (!are_kept_alike(kept->holder, other->holder) ||
	    (kept->is_joined && other->is_joined && !same_line(kept->stack, other->stack)))
		return false;
	kept->bytes_per_s += other->bytes_per_s;
	kept->other_holder = kept->other_holder ?: other->holder;
	kept->other_holders += 1 + other->other_holders;
	return true;
}

static bool is_in_item_of(const struct holder *inner, const struct holder *outer)
{
	const char *rest =
		g_str_has_prefix(inner->name, outer->name) ? inner->name + strlen(outer->name) : "";

	return rest[0] == '[' || g_str_has_prefix(rest, ".<key>");
}

/*
 * A container and another inside its items are one bug. It is the outer one's if that gains items,
 * and else the inner one's.
 */
static bool merge_nested_holders(struct cause *kept, const struct cause *other)
{
	double bytes_per_s = kept->bytes_per_s + other->bytes_per_s;
	bool is_inner = is_in_item_of(kept->holder, other->holder);

	if (!is_inner && !is_in_item_of(other->holder, kept->holder))
		return false;
	if (is_inner ? other->holder->gained_items > 0 : kept->holder->gained_items <= 0)
		*kept = *other;
	kept->bytes_per_s = bytes_per_s;
	return true;
}

static double sum_of_rows(const struct account_rows *account)
{
	double bytes_per_s = 0;

	array_for_each(const struct cause, row, account->rows)
		bytes_per_s += row->bytes_per_s;
	return bytes_per_s;
}

static double rate_in(const struct account_rows *account, const struct holder *holder)
{
	const struct rise *rise = account->rise;

	if (holder->pid != rise->subject->process.pid ||
	    (rise_is_on_device(rise) && holder->is_in_gpu_layer != (rise->place == PLACE_DRIVER)))
		return 0;
	if (rise->place != PLACE_UNTOUCHED)
		return holder_rate(holder, rise_is_on_device(rise));
	/* A census measures resident pages, so untouched blocks can be matched only by address. */
	const struct owner_line *joined = joined_line(account, holder);
	const struct line_share *share = joined ? share_at(account, joined->stack) : NULL;

	return share ? share->fraction * account->live_per_s : 0;
}

/*
 * An autograd graph's small nodes lie between each step's activations, and keep the freed space
 * between them (the holes) resident. malloc_trim() does not help.
 */
static bool keeps_holes(const struct account_rows *account, const struct holder *holder)
{
	return holder && holder->route == ROUTE_GRAPH &&
	       account->free_per_s >= account->rise->bytes_per_s / MINOR_PARTS &&
	       holder == holder_fastest(account->sample, holder->pid, false);
}

static bool is_minor(const struct account_rows *account, const struct cause *row)
{
	return row->bytes_per_s < account->rise->bytes_per_s / MINOR_PARTS &&
	       !keeps_holes(account, row->holder);
}

/* The most that a quantity has fallen during `rise`, or since a recent peak. */
static double largest_fall_bytes(const struct rise *rise, const struct history *history)
{
	double now_s = history_end_s(history);

	return MAX(history_fall_since(history, rise->climb.from_s),
		   history_high_since(history, now_s - RECENT_S, 0) -
			   history_floor_since(history, now_s - LATEST_S));
}

/* The bytes that a step of the job allocates and frees again, in the total that grows. */
static double swing_bytes(const struct rise *rise)
{
	const struct device_state *device = subject_device(rise->subject, rise->device);
	double bytes = 0;

	if (device && rise->place == PLACE_TENSORS)
		return largest_fall_bytes(rise, &device->tensors.trend.history);
	for (const struct group *total = rise->subject->judged; total; total = total->next_judged)
		if (total->key.scope == SCOPE_TOTAL && total->trend && rise_has_group(rise, total))
			bytes = MAX(bytes, largest_fall_bytes(rise, &total->trend->history));
	return bytes;
}

/*
 * A census can fall anywhere in a step, so a variable that gains no items, or that code can empty,
 * may have been seen small and then large by chance. Beside another holder, it must therefore have
 * gained more than a step frees. Its rate must also fit the growth.
 */
static bool may_be_chance(const struct account_rows *account, const struct holder *holder,
			  double bytes_per_s)
{
	double held_per_s = sum_of_rows(account), left_per_s = account->live_per_s - held_per_s;
	s64 gain_bytes = holder->gained_items > 0
				 ? holder->retained_bytes + holder->retained_device_bytes
				 : holder->gained_bytes;

	if (held_per_s >= account->live_per_s / MINORITY_PARTS &&
	    (double)gain_bytes <= swing_bytes(account->rise))
		return true;
	return holder->is_tentative
		       ? !rates_agree(bytes_per_s, left_per_s)
		       : holder->gained_items <= 0 &&
				 bytes_per_s > account->rise->bytes_per_s * MINOR_PARTS;
}

static void add_holders(struct account_rows *account)
{
	double least_per_s = account->rise->bytes_per_s / MINOR_PARTS;

	/*
	 * Censuses may have seen a buffer at two points of its cycle. So doubtful holders come in a
	 * second pass, and get only the rate that is left.
	 */
	for (int is_doubtful = 0; is_doubtful <= 1; is_doubtful++) {
		double sure_per_s = sum_of_rows(account);

		array_for_each(const struct holder, holder, account->sample->holders) {
			double bytes_per_s = rate_in(account, holder);

			if ((holder->gained_items <= 0 || holder->cleared_at.file) != is_doubtful ||
			    holder_is_unconfirmed(holder) ||
			    (is_doubtful && may_be_chance(account, holder, bytes_per_s)))
				continue;
			if (sure_per_s > 0)
				bytes_per_s =
					MIN(bytes_per_s, MAX(account->live_per_s - sure_per_s, 1));
			if (bytes_per_s < least_per_s / MINOR_PARTS &&
			    !keeps_holes(account, holder))
				continue;
			struct cause row = row_of_holder(account, holder, bytes_per_s);

			g_array_append_val(account->rows, row);
		}
	}
	causes_merge_pairs(account->rows, merge_alike_holders);
	causes_merge_pairs(account->rows, merge_nested_holders);
	for (u32 i = account->rows->len; i-- > 0;)
		if (is_minor(account, &g_array_index(account->rows, struct cause, i)))
			g_array_remove_index(account->rows, i);
}

static bool is_holders_line(const struct account_rows *account, const struct line_share *share)
{
	const struct owner_line *owner = owner_of(account, share);

	array_for_each(const struct cause, row, account->rows)
		if (same_line(row->stack, stack_of(share)) ||
		    (owner && !g_strcmp0(owner->variable, row->holder->name)))
			return true;
	return false;
}

/*
 * Removes the lines whose growth belongs to a holder, and returns the sum of the remaining lines'
 * fractions.
 */
static double drop_holders_lines(struct account_rows *account)
{
	double fraction = 0;

	for (u32 i = account->shares->len; i-- > 0;) {
		const struct line_share *share =
			&g_array_index(account->shares, struct line_share, i);

		if (share->fraction == 0 || is_holders_line(account, share))
			g_array_remove_index(account->shares, i);
		else
			fraction += share->fraction;
	}
	return fraction;
}

/*
 * A census's rates are rough, so growth that its holders do not explain becomes a finding only with
 * further evidence.
 */
static bool is_rest_real(const struct account_rows *account, const struct line_share *share,
			 const struct cause *rest)
{
	double held_per_s = sum_of_rows(account), whole_per_s = account->rise->bytes_per_s;
	const struct owner_line *owner = owner_of(account, share);

	if (rest->bytes_per_s < whole_per_s / MINOR_PARTS)
		return false;
	if (held_per_s == 0)
		return share->is_counted || rest->bytes_per_s >= whole_per_s / MAJORITY_PARTS;
	if (share->is_counted && owner && !owner->variable)
		return true;
	return share->is_counted ? rest->bytes_per_s >= held_per_s
				 : held_per_s < account->live_per_s / MINORITY_PARTS;
}

static bool same_function(const struct stack *a, const struct stack *b)
{
	return a->lead && b->lead && a->lead->function == b->lead->function &&
	       a->lead->file == b->lead->file;
}

/*
 * Merges lines whose evidence is too weak for separate findings. On the host, temporaries also
 * outlive brief tracing periods, so such tracing can name only one line. The line that first
 * touched a page cannot separate two bugs in one function, nor any two while mapping calls are
 * traced only briefly. In Python the census separates them instead.
 */
static bool merge_weak_lines(struct cause *kept, const struct cause *other)
{
	const struct process *process = &kept->subject->process;
	bool is_weak =
		other->from_windows
			? !other->on_device
			: other->is_first_touch && other->memory != MEMORY_PYTHON_ARENA &&
				  (process->python || same_function(kept->stack, other->stack) ||
				   process->layers[LAYER_MMAP].mode == MODE_WINDOWED);

	if (!is_weak && !same_line(kept->stack, other->stack))
		return false;
	kept->bytes_per_s += other->bytes_per_s;
	return true;
}

/*
 * Divides the growth that no holder explains (`rest`): each line with a large share of it gets its
 * own cause.
 */
static void add_rest_by_line(struct account_rows *account, double fraction, struct cause rest)
{
	g_autoptr(GArray) rows = array_new(struct cause);
	double named_per_s = 0;

	array_for_each(const struct line_share, share, account->shares) {
		if (share->fraction < fraction / MINOR_PARTS)
			continue;
		struct cause row =
			row_at(account, share, rest.bytes_per_s * share->fraction / fraction);

		if (!row.stack ||
		    (rows->len && row.bytes_per_s < rest.bytes_per_s / MINORITY_PARTS))
			continue;
		named_per_s += row.bytes_per_s;
		g_array_append_val(rows, row);
	}
	if (named_per_s < rest.bytes_per_s / MAJORITY_PARTS) {
		rest.spread = rest.stack != NULL;
		g_array_append_val(account->rows, rest);
		return;
	}
	causes_merge_pairs(rows, merge_weak_lines);
	array_for_each(struct cause, row, rows) {
		row->bytes_per_s *= rest.bytes_per_s / named_per_s;
		row->why = rest.why;
		row->holder = rest.holder;
		row->is_correlated = rest.is_correlated;
		row->evidence_per_s = rest.evidence_per_s;
		g_array_append_vals(account->rows, row, 1);
	}
}

static void add_rest(struct account_rows *account)
{
	double fraction = drop_holders_lines(account);

	if (fraction == 0)
		return;
	const struct line_share *share = &g_array_index(account->shares, struct line_share, 0);
	struct cause rest = row_at(account, share, account->live_per_s - sum_of_rows(account));

	evidence_ask_census(account->sample, &rest);
	if (is_rest_real(account, share, &rest))
		add_rest_by_line(account, fraction, rest);
}

/*
 * Makes the cause for freed memory that stays resident (holes). Live blocks between the holes keep
 * them resident, so even a small holder is named.
 */
static struct cause row_of_holes(const struct account_rows *account)
{
	const struct group *freed =
		subject_total(account->groups, account->rise->subject, LAYER_PAGES, ROLE_FREED);
	struct line_share share = {group_steady_rate(account->groups, account->rise, freed) > 0
					   ? freed
					   : account->largest.line,
				   .layer = LAYER_PAGES, .memory = MEMORY_HEAP_FREED};
	struct cause row = row_at(account, &share, account->free_per_s);

	row.kind = FINDING_FRAGMENTATION;
	row.why = CAUSE_ALLOCATOR;
	row.evidence_per_s = evidence_free_by_census(account->rise);
	row.holder = holder_fastest(account->sample, row.pid, false);
	if (row.holder && holder_has_only_numbers(row.holder))
		row.holder = NULL;
	if (row.evidence_per_s > 0)
		row.owner = evidence_free_owner(account->sample, row.pid, true);
	if (account->largest.layer != LAYER_PAGES)
		row.suspect = line_stack(account->rise, account->largest.line);
	return row;
}

/*
 * Adds the growth of free heap memory to the largest cause in the heap, or else makes it a cause of
 * its own.
 */
static void add_holes(struct account_rows *account)
{
	if (account->free_per_s < account->rise->bytes_per_s / MINOR_PARTS)
		return;
	array_for_each(struct cause, row, account->rows) {
		bool is_graph = keeps_holes(account, row->holder);

		if (row->memory != MEMORY_HEAP && row->memory != MEMORY_PLAIN &&
		    account->free_per_s > row->bytes_per_s && !is_graph)
			continue;
		row->bytes_per_s += account->free_per_s;
		row->hole_bytes_per_s = account->free_per_s;
		/*
		 * The temporaries that left the free gaps in the heap touched most of these pages,
		 * and are most of what brief tracing sees, so the line is not reliable.
		 */
		if (row->holder && (row->is_first_touch || (is_graph && !row->is_joined)) &&
		    2 * account->free_per_s > row->bytes_per_s) {
			row->stack = NULL;
			row->from_windows = false;
		}
		return;
	}
	struct cause holes = row_of_holes(account);

	g_array_append_val(account->rows, holes);
}

void owners_divide(const struct groups *groups, const struct snapshot *sample,
		   const struct rise *rise, GArray *causes)
{
	g_autoptr(GArray) shares = lines_divide(groups, rise, line_growth_rate);
	g_autoptr(GArray) rows = array_new(struct cause);
	struct account_rows account = {
		groups,      sample, rise, shares, g_array_index(shares, struct line_share, 0),
		.rows = rows};

	account.free_per_s =
		MIN(evidence_free_rate(groups, rise, &account.largest), rise->bytes_per_s);
	account.live_per_s = MAX(rise->bytes_per_s - account.free_per_s, 1);
	add_holders(&account);
	add_rest(&account);
	add_holes(&account);
	if (!rows->len) {
		struct cause whole = row_at(&account, &account.largest, rise->bytes_per_s);

		g_array_append_val(rows, whole);
	}
	double times = rise->bytes_per_s / sum_of_rows(&account);

	array_for_each(struct cause, row, rows) {
		row->bytes_per_s *= times;
		row->hole_bytes_per_s *= times;
		row->own_bytes_per_s = row->bytes_per_s;
		row->resident_bytes_per_s = rise->place == PLACE_HOST ? row->bytes_per_s : 0;
		row->bytes = (s64)(rise->bytes * row->bytes_per_s / rise->bytes_per_s);
		if (!row->holder && !row->why)
			evidence_ask_addresses(sample, row);
		evidence_name_cause(groups, row);
		evidence_ask_owners(sample, row);
	}
	g_array_append_vals(causes, rows->data, rows->len);
}
