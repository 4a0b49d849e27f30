/* Manages the list of tallies, each of which sums the memory of one owner. */
#include "census/owner_sums.h"

static void clear_tally(void *data)
{
	struct tally *tally = data;

	g_free(tally->name);
	g_free(tally->contents);
	g_clear_pointer(&tally->more_nodes, g_array_unref);
	g_free(tally->paths);
	g_free(tally->release);
	if (tally->shared_with)
		g_string_free(tally->shared_with, TRUE);
}

struct tallies tallies_open(u32 node_count)
{
	struct tallies tallies = {array_new(struct tally), g_new(u32, node_count + 1), 0};

	g_array_set_clear_func(tallies.all, clear_tally);
	memset(tallies.of_node, 0xff, node_count * sizeof(u32));
	tallies.interpreter =
		tallies_add(&tallies, OWNER_INTERPRETER,
			    g_strdup("code, modules, types and libraries' small objects"));
	return tallies;
}

void tallies_close(struct tallies *tallies)
{
	g_array_unref(tallies->all);
	g_free(tallies->of_node);
}

u32 tallies_add(struct tallies *tallies, enum owner_kind kind, char *name)
{
	struct tally tally = {
		.kind = kind,
		.node = NO_NODE,
		.ordinal = UNKNOWN,
		.items = UNKNOWN,
		.max_items = UNKNOWN,
		.parent = NO_TALLY,
		.retained_bytes = UNKNOWN,
		.retained_device_bytes = UNKNOWN,
	};

	tally.name = name;
	g_array_append_val(tallies->all, tally);
	return tallies->all->len - 1;
}

struct tally *tallies_for_variable(struct tallies *tallies, const char *name, u32 node)
{
	u32 index = 0;

	while (index < tallies->all->len && !g_str_equal(tally_at(tallies, index)->name, name))
		index++;
	if (index == tallies->all->len)
		tallies_add(tallies, OWNER_VARIABLE, g_strdup(name));
	struct tally *tally = tally_at(tallies, index);

	tallies->of_node[node] = index;
	if (tally->node == NO_NODE) {
		tally->node = node;
	} else {
		tally->more_nodes = tally->more_nodes ?: array_new(u32);
		g_array_append_val(tally->more_nodes, node);
	}
	return tally;
}

bool tally_is_shared(const struct tally *tally)
{
	return tally->retained_bytes != UNKNOWN &&
	       (double)(tally->retained_bytes + tally->retained_device_bytes) <
		       (double)tally_bytes(tally) * (1 - LEAST_SHARED_FRACTION);
}

bool tally_is_inside(const struct tallies *tallies, u32 inner, u32 outer)
{
	for (; inner != NO_TALLY; inner = tally_at(tallies, inner)->parent)
		if (inner == outer)
			return true;
	return false;
}

void tally_add_device_bytes(struct tally *tally, s32 ordinal, s64 bytes)
{
	tally->ordinal =
		tally->ordinal == UNKNOWN || tally->ordinal == ordinal ? ordinal : MIXED_DEVICES;
	tally->device_bytes += bytes;
}
