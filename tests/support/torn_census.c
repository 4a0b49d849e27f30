/*
 * Takes censuses of a real process through reads that go wrong: words are swapped for ones seen
 * earlier, or have a bit flipped. Built with the sanitizers, it must come to an end without a
 * report.
 */
#include <stdio.h>
#include <stdlib.h>

#include "census/census.h"
#include "census/growth.h"
#include "census/stalled_threads.h"

struct tearing {
	struct remote sound;
	GRand *chance;
	u32 rarity;
	u64 earlier[256];
};

static bool read_torn(const struct remote *self, u64 address, void *out, size_t size)
{
	struct tearing *tearing = self->context;

	if (!remote_read(&tearing->sound, address, out, size))
		return false;
	u32 draw = g_rand_int(tearing->chance);
	u64 word, *earlier = &tearing->earlier[draw >> 24];

	if (size < sizeof(word))
		return true;
	u8 *at = (u8 *)out + (size_t)g_rand_int_range(tearing->chance, 0, (s32)(size / 8)) * 8;

	memcpy(&word, at, sizeof(word));
	if (draw % tearing->rarity)
		*earlier = word;
	else
		word = draw >> 23 & 1 ? *earlier : word ^ 1ULL << (draw >> 16 & 63);
	memcpy(at, &word, sizeof(word));
	return true;
}

int main(int count, char **words)
{
	struct variable_history *history = variable_history_open();
	g_autoptr(GArray) lines = array_new(struct growing_line);
	g_autoptr(GArray) blocks = array_new(struct probed_block);

	for (u32 seed = 0; count == 3 && seed < strtoul(words[2], NULL, 10); seed++) {
		g_autoptr(Snapshot) out = snapshot_new();
		g_autoptr(GRand) chance = g_rand_new_with_seed(seed);
		struct census_subject *subject;

		if (census_subject_open((pid_t)strtol(words[1], NULL, 10), true,
					(struct census_limits){1 << 21, .max_s = 20}, &subject))
			return 1;
		struct tearing tearing = {
			subject->untimed_memory, chance, 3001 >> seed % 6 | 1, {0}};

		subject->untimed_memory = (struct remote){.read = read_torn, .context = &tearing};
		struct survey *survey = census_take(subject);

		census_report(survey, 100, out);
		census_describe_growth(survey, history, 2.0 * (seed + 1), lines, blocks, out);
		census_watch_threads(subject, 0, out);
		printf("seed %u: %u objects, %u owners\n", seed, survey->graph.nodes->len,
		       out->owners->len);
		census_close(survey);
	}
	variable_history_close(history);
	return count != 3;
}
