/* Compares the census of each large rank with that of a typical one. */
#include "diagnose/rank_imbalance.h"

#include "base/text.h"
#include "diagnose/phrases.h"
#include "diagnose/thresholds.h"
#include "model/censuses.h"
#include "model/device.h"
#include "model/ranks.h"

/* The main processes of one job's ranks, compared by their host memory or by their GPU memory. */
struct peer_group {
	struct snapshot *snapshot;
	enum memory_place place;
	struct rank *ranks; /* `bytes` is only what the main process keeps between steps */
	u32 count;
	s64 median_bytes;
};

struct excess {
	const struct census_owner *owner; /* or NULL */
	s64 bytes, peer_bytes;
};

static const char *const place_phrases[] = {"on the host", "in GPU tensors"};

static s64 kept_bytes(const struct snapshot *snapshot, const struct process *process,
		      enum memory_place place)
{
	s64 bytes = 0;

	if (place == ON_HOST)
		return process_host_bytes(process);
	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts)
		if (account->pid == process->pid)
			bytes += account->tensor_floor_bytes != UNKNOWN
					 ? account->tensor_floor_bytes
					 : MAX(account->tensor_bytes, 0);
	return bytes;
}

/* A growing rank is skipped: its growth has a finding already, and its size is not settled. */
static bool is_growing(const struct peer_group *peers, const struct process *process)
{
	const GArray *lists[] = {peers->snapshot->findings, peers->snapshot->early_growths};

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		array_for_each(const struct finding, finding, lists[i])
			if (finding->kind <= FINDING_GROWTH && finding->growth_bytes_per_s > 0 &&
			    (finding->device != UNKNOWN) == (peers->place == ON_GPUS) &&
			    finding_applies_to(finding, process))
				return true;
	return false;
}

/* Whether the rank's size has changed since its census by much less than `difference_bytes`. */
static bool has_current_census(const struct peer_group *peers, const struct rank *rank,
			       s64 difference_bytes)
{
	const struct census *census = censuses_find(peers->snapshot, rank->process->pid);
	s64 now_bytes = peers->place == ON_HOST ? rank->bytes[ON_HOST] : 0;

	if (!census)
		return false;
	array_for_each(const struct gpu_account, account, peers->snapshot->gpu_accounts)
		if (peers->place == ON_GPUS && account->pid == census->pid)
			now_bytes += MAX(account->tensor_bytes, 0) + MAX(account->cached_bytes, 0);
	return ABS(now_bytes -
		   (peers->place == ON_HOST ? census->host_bytes : census->device_bytes)) <
	       difference_bytes / MINORITY_PARTS;
}

static void ask_for_census(const struct peer_group *peers, const struct rank *rank)
{
	struct finding early_growth = {FINDING_IMBALANCE, .pid = rank->process->pid,
				       .device = UNKNOWN};

	g_array_append_val(peers->snapshot->early_growths, early_growth);
}

/* A rank of about the median size that has a current census; or NULL. */
static const struct rank *find_typical(const struct peer_group *peers, s64 difference_bytes)
{
	const struct rank *median = NULL;

	for (const struct rank *rank = peers->ranks; rank < peers->ranks + peers->count; rank++) {
		s64 distance_bytes = ABS(rank->bytes[peers->place] - peers->median_bytes);

		if (!distance_bytes && !median)
			median = rank;
		if (distance_bytes < difference_bytes / MINORITY_PARTS &&
		    has_current_census(peers, rank, difference_bytes))
			return rank;
	}
	if (median)
		ask_for_census(peers, median);
	return NULL;
}

static s64 bytes_in(const struct census_owner *owner, enum memory_place place)
{
	return place == ON_HOST ? owner->host_bytes : owner->device_bytes;
}

static bool has_brief_census(const struct peer_group *peers, pid_t pid)
{
	return censuses_find(peers->snapshot, pid)->is_brief;
}

static struct excess largest_excess(const struct peer_group *peers, pid_t pid, pid_t peer_pid)
{
	const struct snapshot *snapshot = peers->snapshot;
	g_auto(OwnerListing) own = censuses_list(snapshot, censuses_find(snapshot, pid), 0, false);
	g_auto(OwnerListing) others =
		censuses_list(snapshot, censuses_find(snapshot, peer_pid), 0, false);
	bool is_brief = has_brief_census(peers, pid) || has_brief_census(peers, peer_pid);
	struct excess largest = {0};

	pointers_for_each(const struct census_owner, owner, own.owners) {
		struct excess excess = {owner, bytes_in(owner, peers->place), 0};

		/* A framework's cache is no part of the tensors that are compared. */
		if ((peers->place == ON_GPUS && owner->kind == OWNER_ALLOCATOR) ||
		    (is_brief && !owner_is_in_every_census(owner)))
			continue;
		pointers_for_each(const struct census_owner, other, others.owners)
			if (other->kind == owner->kind && g_str_equal(other->name, owner->name))
				excess.peer_bytes += bytes_in(other, peers->place);
		excess.bytes -= excess.peer_bytes;
		if (excess.bytes > largest.bytes)
			largest = excess;
	}
	return largest;
}

static s64 parameter_bytes(const struct peer_group *peers, pid_t pid)
{
	s64 bytes = 0;

	array_for_each(const struct census_roles, roles, peers->snapshot->census_roles)
		if (roles->pid == pid && roles->on_host == (peers->place == ON_HOST))
			bytes += roles->role_bytes[TENSORS_PARAMETERS];
	return bytes;
}

/*
 * Whether the excess is only a larger part of a model that both ranks have, as a stage of a
 * pipeline may hold.
 */
static bool is_larger_shard(const struct peer_group *peers, struct excess excess, pid_t peer_pid)
{
	return excess.peer_bytes &&
	       parameter_bytes(peers, excess.owner->pid) - parameter_bytes(peers, peer_pid) >
		       excess.bytes / MAJORITY_PARTS;
}

static void write_evidence(GString *out, const struct peer_group *peers, struct excess excess,
			   const struct rank *rank, const struct rank *typical)
{
	const struct census_owner *owner = excess.owner;

	add_sentence(out, "It holds %s, and the median of %u ranks is %s.",
		     format_size(rank->bytes[peers->place]).text, peers->count,
		     format_size(peers->median_bytes).text);
	add_sentence(out, "A census found %s in that owner, compared with %s in rank %d.",
		     format_size(bytes_in(owner, peers->place)).text,
		     excess.peer_bytes ? format_size(excess.peer_bytes).text : "none",
		     typical->process->rank);
	if (owner->contents)
		add_sentence(out, "Most of it is %s.", owner->contents);
	if (owner->role && peers->place == ON_GPUS)
		add_sentence(out, "The role of those tensors is %s.",
			     tensor_role_names[owner->role]);
}

static const char *advice_for(struct snapshot *snapshot, const struct census_owner *owner)
{
	g_autoptr(GString) advice =
		g_string_new("The largest rank is the first to run out of memory.");

	if (owner->role == TENSORS_OPTIMIZER)
		add_sentence(advice, "Shard the optimizer's state more evenly.");
	else if (owner->release)
		add_sentence(advice,
			     "If this rank no longer needs it, free it with `%.*s`. Otherwise "
			     "divide it among the ranks%s.",
			     (int)strcspn(owner->release, LIST_SEPARATOR), owner->release,
			     owner->device_bytes ? ", or keep it on the host" : "");
	else
		add_sentence(advice, "Look at the work that only this rank does, such as logging, "
				     "evaluating or saving.");
	return snapshot_string(snapshot, advice->str);
}

static void add_finding(const struct peer_group *peers, struct excess excess,
			const struct rank *rank, const struct rank *typical)
{
	struct snapshot *snapshot = peers->snapshot;
	const struct census_owner *owner = excess.owner;
	const char *quote = owner->kind == OWNER_VARIABLE ? "`" : "";
	s64 difference_bytes = rank->bytes[peers->place] - peers->median_bytes;
	g_autoptr(GString) evidence = g_string_new(NULL);

	write_evidence(evidence, peers, excess, rank, typical);
	struct finding finding = {
		.kind = FINDING_IMBALANCE,
		.layer = peers->place == ON_HOST ? LAYER_PAGES : LAYER_TENSOR,
		.pid = rank->process->pid,
		.device = peers->place == ON_HOST ? UNKNOWN : owner->device,
		.cgroup = rank->process->cgroup,
		.bytes = difference_bytes,
		.seconds_to_limit = UNKNOWN,
		.bound_bytes = UNKNOWN,
		.elapsed_s = censuses_find(snapshot, owner->pid)->elapsed_s,
		.message = snapshot_printf(
			snapshot, "Rank %d holds %s more than its peers %s, because of %s%s%s.",
			rank->process->rank, format_size(difference_bytes).text,
			place_phrases[peers->place], quote, owner->name, quote),
		.evidence = snapshot_string(snapshot, evidence->str),
		.advice = advice_for(snapshot, owner),
		.holder = owner->kind == OWNER_VARIABLE ? owner->name : NULL,
	};

	g_array_append_val(snapshot->findings, finding);
}

static void judge_rank(const struct peer_group *peers, const struct rank *rank)
{
	s64 difference_bytes = rank->bytes[peers->place] - peers->median_bytes;

	if (difference_bytes < MAX(LEAST_IMBALANCE_BYTES, peers->median_bytes / IMBALANCE_PARTS) ||
	    rank->process->exited || is_growing(peers, rank->process))
		return;
	const struct rank *typical = find_typical(peers, difference_bytes);

	if (!has_current_census(peers, rank, difference_bytes)) {
		ask_for_census(peers, rank);
		return;
	}
	/* A peer that is still starting will catch up. */
	if (!typical || is_growing(peers, typical->process))
		return;
	pid_t peer_pid = typical->process->pid;
	struct excess excess = largest_excess(peers, rank->process->pid, peer_pid);

	if (excess.owner && (double)excess.bytes >= EXPLAINED_FRACTION * (double)difference_bytes) {
		if (!is_larger_shard(peers, excess, peer_pid))
			add_finding(peers, excess, rank, typical);
		return;
	}
	/* A library may hold the difference, which only complete censuses can show. */
	if (has_brief_census(peers, rank->process->pid))
		ask_for_census(peers, rank);
	if (has_brief_census(peers, peer_pid))
		ask_for_census(peers, typical);
}

void imbalance_add_findings(struct snapshot *snapshot)
{
	g_autoptr(GArray) ranks = ranks_list(snapshot);

	for (enum memory_place place = 0; place < MEMORY_PLACE_COUNT; place++) {
		array_for_each(struct rank, rank, ranks)
			rank->bytes[place] = kept_bytes(snapshot, rank->process, place);
		for_each_job(first, count, ranks)
		{
			struct rank *peers = &g_array_index(ranks, struct rank, first);
			struct peer_group group = {snapshot, place, peers, count,
						   ranks_median_bytes(peers, count, place)};

			for (u32 i = 0; i < count; i++)
				judge_rank(&group, &peers[i]);
		}
	}
}
