/* Reads the headroom of our cgroups and of the machine, and how much we hold. */
#include "target/tool_memory_usage.h"

#include <fcntl.h>

#include "base/log.h"
#include "target/cgroup_memory.h"
#include "target/proc.h"
#include "target/read_text_file.h"

#define SCORE_PATH "/proc/self/oom_score_adj"
#define FIRST_CHOICE_SCORE "1000"

struct own_memory {
	GPtrArray *hierarchies;
	GHashTable *round;
	char *given_score;
	bool is_first_choice;
};

/* We may be moved to another cgroup, and a limit may change, so all is read each time. */
static s64 cgroup_headroom_bytes(struct own_memory *own)
{
	const struct hierarchy *memory = own->hierarchies->len ? own->hierarchies->pdata[0] : NULL;
	g_autofree char *path = memory ? hierarchy_path_of_process(memory, getpid()) : NULL;
	struct cgroup cgroup = {.path = path};

	if (!path)
		return UNKNOWN;
	cgroup_memory_next_round(own->round);
	cgroup_memory_read(memory, own->round, &cgroup);
	return cgroup.headroom_bytes;
}

static struct memory_reading read_memory(void *context)
{
	struct memory_reading reading = {TEXTFILE_MAX_NUMBER, 0};
	s64 cgroup_bytes = cgroup_headroom_bytes(context);
	struct proc_status status;
	struct machine machine;

	proc_read_machine(&machine);
	if (machine.available_bytes != UNKNOWN)
		reading.headroom_bytes = machine.available_bytes;
	if (cgroup_bytes != UNKNOWN)
		reading.headroom_bytes = MIN(reading.headroom_bytes, cgroup_bytes);
	if (!proc_read_status(getpid(), &status))
		reading.own_bytes = status.private_rss_bytes;
	return reading;
}

void own_memory_offer_for_kill(struct own_memory *own, bool is_first_choice)
{
	const char *score = is_first_choice ? FIRST_CHOICE_SCORE : own->given_score;

	if (own->is_first_choice == is_first_choice || !score)
		return;
	own->is_first_choice = is_first_choice;
	auto_fd int fd = open(SCORE_PATH, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || write(fd, score, strlen(score)) < 0)
		log_debug("cannot write " SCORE_PATH ": %s", g_strerror(errno));
}

struct own_memory *own_memory_open(void)
{
	struct own_memory *own = g_new(struct own_memory, 1);

	*own = (struct own_memory){hierarchies_read(), cgroup_memory_open(),
				   textfile_read(SCORE_PATH, NULL), false};
	own_memory_offer_for_kill(own, true);
	quota_start(read_memory, own);
	return own;
}

void own_memory_close(struct own_memory *own)
{
	if (!own)
		return;
	quota_stop();
	g_ptr_array_unref(own->hierarchies);
	g_hash_table_unref(own->round);
	g_free(own->given_score);
	g_free(own);
}
