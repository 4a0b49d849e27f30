/* The text report's totals: of the host, and of each process on each GPU. */
#include <stdlib.h>

#include "base/text.h"
#include "model/gpu_memory_by_library.h"
#include "output/display_names.h"
#include "output/text_sections.h"

/*
 * A short report leaves out the parts of the host total that are below 1/SHOWN_PARTS of its growth.
 */
#define SHOWN_PARTS 50
/*
 * A short report has this many per-process GPU totals. The table of ranks has the totals of the
 * others.
 */
#define SHORT_GPU_ACCOUNTS 2

struct part {
	s64 bytes;
	const char *name;
};

static int largest_first(const void *left, const void *right)
{
	return COMPARE(ABS(((const struct part *)right)->bytes),
		       ABS(((const struct part *)left)->bytes));
}

static void write_short_account(struct screen *screen, const struct account *account,
				const struct part *parts, size_t count)
{
	s64 least_bytes = MAX(ABS(account->growth_bytes) / SHOWN_PARTS, MIB);
	size_t shown = 0;

	screen_printf(screen, "Host memory is ");
	screen_styled(screen, STYLE_BOLD, "%s",
		      format_size(account->before_attach_bytes + account->growth_bytes).text);
	screen_printf(screen, ", and %s by %s since attach",
		      account->growth_bytes < 0 ? "shrank" : "grew",
		      format_size(ABS(account->growth_bytes)).text);
	for (; shown < count && ABS(parts[shown].bytes) >= least_bytes; shown++)
		screen_printf(screen, "%s %s %s", shown ? "," : ":",
			      format_size(parts[shown].bytes).text, parts[shown].name);
	if (ABS(account->unexplained_bytes) >= least_bytes)
		screen_printf(screen, "%s %s unexplained", shown ? "," : ":",
			      format_size(account->unexplained_bytes).text);
	screen_printf(screen, ".");
	screen_wrap(screen, 2);
}

static void write_account(struct text_report *report)
{
	const struct account *account = &report->snapshot->account;
	struct screen *screen = &report->screen;
	struct part parts[] = {
		{account->live_heap_bytes, "live heap"},
		{account->freed_resident_bytes, memory_kind_phrases[MEMORY_HEAP_FREED]},
		{account->python_arena_bytes, memory_kind_phrases[MEMORY_PYTHON_ARENA]},
		{account->own_mapping_bytes, memory_kind_phrases[MEMORY_OWN_MAPPING]},
		{account->copy_on_write_bytes, memory_kind_phrases[MEMORY_COPY_ON_WRITE]},
		{account->shared_bytes, memory_kind_phrases[MEMORY_SHARED]},
	};

	if (!account->known)
		return;
	qsort(parts, G_N_ELEMENTS(parts), sizeof(parts[0]), largest_first);
	if (report->options->is_short) {
		write_short_account(screen, account, parts, G_N_ELEMENTS(parts));
		return;
	}
	screen_printf(screen, "Host memory ");
	screen_styled(screen, STYLE_BOLD, "%s %s", account->growth_bytes < 0 ? "shrank" : "grew",
		      format_size(ABS(account->growth_bytes)).text);
	screen_printf(screen, ": ");
	for (size_t i = 0; i < G_N_ELEMENTS(parts) && parts[i].bytes; i++)
		screen_printf(screen, "%s %s, ", format_size(parts[i].bytes).text, parts[i].name);
	screen_printf(screen, "%s unexplained.", format_size(account->unexplained_bytes).text);
	screen_style(screen, STYLE_DIM);
	screen_printf(screen, " Before attach %s; committed %s",
		      format_size(account->before_attach_bytes).text,
		      format_size(account->committed_bytes).text);
	if (account->file_cache_bytes)
		screen_printf(screen, "; reclaimable file cache %s%s",
			      account->file_cache_bytes > 0 ? "+" : "",
			      format_size(account->file_cache_bytes).text);
	screen_printf(screen, ".");
	screen_wrap(screen, 2);
}

static void write_driver_users(struct text_report *report, const struct gpu_account *account)
{
	g_autoptr(GArray) users = driver_users_of(report->snapshot, account);
	u32 count = MIN(users->len, report->detail->rows);

	for (u32 i = 0; i < count; i++) {
		const struct driver_user *user = &g_array_index(users, struct driver_user, i);

		screen_printf(&report->screen, "%s%s for %s%s", i ? ", " : " The driver holds ",
			      format_size(user->bytes).text, user->library,
			      i + 1 == count ? "." : "");
	}
}

static void write_gpu_account(struct text_report *report, const struct gpu_account *account)
{
	struct screen *screen = &report->screen;
	const struct part parts[] = {
		{account->tensor_bytes, "live tensors"},
		{account->cached_bytes, "cached by the framework"},
		{account->driver_bytes,
		 account->tensor_bytes == UNKNOWN ? "from the driver" : "directly from the driver"},
		{account->rest_bytes, report->snapshot->is_census || report->snapshot->no_probes
					      ? "context and other driver memory"
					      : "context or from before attach"},
	};
	const char *joint = account->nvml_bytes == UNKNOWN ? "" : " = ";

	screen_printf(screen, "Memory on ");
	describe_device(screen->line, account->device);
	if (report->snapshot->processes->len > 1)
		describe_process(g_string_append(screen->line, " of "), report->snapshot,
				 account->pid);
	screen_printf(screen, ": ");
	if (account->nvml_bytes != UNKNOWN)
		screen_styled(screen, STYLE_BOLD, "%s", format_size(account->nvml_bytes).text);
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
		if (parts[i].bytes == UNKNOWN ||
		    (!parts[i].bytes && report->options->is_short && gpu_account_bytes(account)))
			continue;
		screen_printf(screen, "%s%s %s", joint, format_size(parts[i].bytes).text,
			      parts[i].name);
		joint = " + ";
	}
	if (account->unmapped_bytes > 0)
		screen_printf(screen,
			      " - %s released by other code but still counted by the framework",
			      format_size(account->unmapped_bytes).text);
	screen_printf(screen, ".");
	write_driver_users(report, account);
	if (account->device_total_bytes != UNKNOWN && account->device_used_bytes != UNKNOWN)
		screen_styled(screen, STYLE_DIM, " The device has %s of %s in use.",
			      format_size(account->device_used_bytes).text,
			      format_size(account->device_total_bytes).text);
	screen_wrap(screen, 2);
}

static int by_size(const void *left, const void *right)
{
	return COMPARE(gpu_account_bytes(right), gpu_account_bytes(left));
}

static void write_gpu_accounts(struct text_report *report)
{
	g_autoptr(GArray) accounts = g_array_copy(report->snapshot->gpu_accounts);
	u32 shown = MIN(accounts->len, report->detail->list_items);

	if (report->options->is_short && !report->snapshot->is_census &&
	    shown > SHORT_GPU_ACCOUNTS) {
		g_array_sort(accounts, by_size);
		shown = SHORT_GPU_ACCOUNTS;
	}
	for (u32 i = 0; i < shown; i++) {
		write_gpu_account(report, &g_array_index(accounts, struct gpu_account, i));
		text_peak(report, &g_array_index(accounts, struct gpu_account, i));
	}
	if (shown < accounts->len) {
		screen_styled(&report->screen, STYLE_DIM, "and %u more per-process GPU totals",
			      accounts->len - shown);
		screen_end(&report->screen);
		report->marks |= MARK_FOLDED_ROWS;
	}
}

void text_totals(struct text_report *report)
{
	write_account(report);
	text_host_peaks(report);
	write_gpu_accounts(report);
}
