/* What survived the recent windows of a source that is too busy to follow all the time. */
#include "base/clock.h"
#include "base/log.h"
#include "track/tracker_private.h"

#define KEPT_WINDOWS 8
/* When GPU tensors are given up in mid-step, those younger than this are taken for activations. */
#define ACTIVATION_NS (2 * NS_PER_S)

/* What one group held at the end of a window. */
struct survivor {
	u64 group;
	struct amount amount;
};

struct window {
	struct table survivors;
	u64 recorded_ns; /* 0 for what was live when the source was given up */
};

void windows_forget(struct tracked *process, enum source source, u32 keep)
{
	for (GQueue *windows = &process->sources[source].windows; windows->length > keep;) {
		g_autofree struct window *window = g_queue_pop_head(windows);

		table_for_each(const struct survivor, survivor, &window->survivors)
			ledger_change(process->ledger, survivor->group,
				      amount_negated(survivor->amount), 0);
		table_clear(&window->survivors);
	}
}

double windows_recorded_s(const struct tracked *process, enum source source)
{
	double seconds = 0;

	for (const GList *link = process->sources[source].windows.head; link; link = link->next)
		seconds += (double)((const struct window *)link->data)->recorded_ns / NS_PER_S;
	return seconds;
}

struct haul windows_haul(const struct tracked *process, enum source source)
{
	double seconds = windows_recorded_s(process, source);
	struct haul haul = {0};

	for (const GList *link = process->sources[source].windows.head; link && seconds > 0;
	     link = link->next)
		table_for_each(const struct survivor, survivor,
			       &((const struct window *)link->data)->survivors) {
			haul.bytes_per_s += (double)survivor->amount.bytes / seconds;
			haul.blocks += (double)survivor->amount.milli_count / 1000;
		}
	return haul;
}

/* Their frees will go unseen from now on, so all that can be said is that they got this far. */
void windows_keep_survivors(struct tracked *process, enum source source, u64 recorded_ns)
{
	struct ledger *ledger = process->ledger;
	enum pool pool = source == SOURCE_MAPPINGS ? POOL_MAPPINGS : (enum pool)source;
	struct window window = {TABLE_OF(struct survivor), recorded_ns};
	u64 until_ns = source == SOURCE_DEVICE_TENSORS && !recorded_ns
			       ? monotonic_ns() - ACTIVATION_NS
			       : UINT64_MAX;

	/* What was live when the source was given up says nothing of a rate. */
	if (windows_recorded_s(process, source) == 0)
		windows_forget(process, source, 0);

	table_for_each(const struct live_block, block, ledger_blocks(ledger, pool)) {
		struct owner owner = *ledger_owner(ledger, block->group);
		struct amount amount = ledger_weigh(ledger, pool, block);

		if (block->time_ns > until_ns)
			continue;
		owner.windowed = true;
		owner.on_trial = false;
		struct survivor *sum =
			table_put(&window.survivors, ledger_group(ledger, &owner), NULL);

		sum->amount.bytes += amount.bytes;
		sum->amount.milli_count += amount.milli_count;
		sum->amount.variance += amount.variance;
	}
	table_for_each(const struct survivor, sum, &window.survivors)
		ledger_change(ledger, sum->group, sum->amount, 0);
	process->sources[source].has_new_window = recorded_ns;
	g_queue_push_tail(&process->sources[source].windows, g_memdup2(&window, sizeof(window)));
}

void windows_note(struct tracked *process, const struct notice *notice)
{
	enum source source = notice->event.source;
	struct source_status *status = &process->sources[source];
	bool is_continuous = notice->generation && !notice->windowed;

	windows_forget(process, source, is_continuous ? 0 : KEPT_WINDOWS);
	if (status->windowed != notice->windowed) {
		status->restarts++;
		log_debug("process %d, source %d: %s", process->pid, source,
			  notice->windowed ? "windowed" : "continuous");
	}
	if (is_continuous)
		status->since_ns = notice->time_ns;
	status->generation = notice->generation;
	status->windowed = notice->windowed;
}
