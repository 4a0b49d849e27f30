/* Applies CUDA's rules for numbering GPUs to each set of GPUs that a process may be confined to. */
#include "collect/cuda/layouts.h"

#include "target/environment.h"
#include "target/proc.h"

#define VISIBLE_VARIABLE "CUDA_VISIBLE_DEVICES"
#define ORDER_VARIABLE "CUDA_DEVICE_ORDER"

static struct cuda_variables variables_of(const char *visible, const char *order)
{
	return (struct cuda_variables){g_strdup(visible), !g_strcmp0(order, "PCI_BUS_ID")};
}

void cuda_setup_read(pid_t pid, struct cuda_setup *out)
{
	g_autofree char *visible = proc_read_environment(pid, VISIBLE_VARIABLE);
	g_autofree char *order = proc_read_environment(pid, ORDER_VARIABLE);
	g_auto(GStrv) current =
		environment_read_current(pid, (const char *[]){"CUDA_", NULL}, &(u64){0});

	*out = (struct cuda_setup){
		.is_known = current,
		.at_start = variables_of(visible, order),
		.current = variables_of(g_environ_getenv(current, VISIBLE_VARIABLE),
					g_environ_getenv(current, ORDER_VARIABLE)),
		.slurm_gpus = proc_read_environment(pid, "SLURM_STEP_GPUS")
				      ?: proc_read_environment(pid, "SLURM_JOB_GPUS"),
		.present = gpu_nodes_present(pid),
	};
	gpu_nodes_open_in(pid, &out->open);
}

void cuda_setup_clear(struct cuda_setup *setup)
{
	g_free(setup->at_start.visible);
	g_free(setup->current.visible);
	g_free(setup->slurm_gpus);
	*setup = (struct cuda_setup){0};
}

static bool names_one(const struct cuda_variables *variables)
{
	return variables->visible && !strchr(variables->visible, ',');
}

bool cuda_setup_shows_one(const struct cuda_setup *setup)
{
	return setup->is_known && names_one(&setup->at_start) && names_one(&setup->current);
}

device_set all_devices(const GArray *units)
{
	device_set all = 0;

	array_for_each(const struct gpu_unit, unit, units)
		all |= device_set_of(unit->device);
	return all;
}

static device_set devices_with(const struct gpu_nodes *nodes, const GArray *units)
{
	device_set set = 0;

	array_for_each(const struct gpu_unit, unit, units)
		if (unit->minor >= 0 && unit->minor < GPU_MINORS && nodes->has[unit->minor])
			set |= device_set_of(unit->device);
	return set;
}

static bool is_one_model(device_set set, const GArray *units)
{
	const char *model = NULL;

	array_for_each(const struct gpu_unit, unit, units) {
		if (unit->is_instance || !(set & device_set_of(unit->device)))
			continue;
		if (!unit->model[0] || (model && !g_str_equal(model, unit->model)))
			return false;
		model = unit->model;
	}
	return true;
}

/* The GPUs that a process can reach, which CUDA counts from 0. */
struct reachable_gpus {
	device_set devices;
	bool in_bus_order; /* else the fastest comes first, and we do not know which that is */
};

static device_set device_at_index(const struct reachable_gpus *reach, u64 index)
{
	device_set rest = reach->devices;

	for (; rest && index; index--)
		rest &= rest - 1;
	if (!rest)
		return 0;
	return reach->in_bus_order ? rest & -rest : reach->devices;
}

static bool parse_index(const char *entry, guint64 *index)
{
	return g_ascii_string_to_unsigned(entry, 10, 0, G_MAXINT16, index, NULL);
}

/* An entry is an index, or the start of the UUID of a GPU or of a MIG instance. */
static device_set device_named(const char *entry, const struct reachable_gpus *reach,
			       const GArray *units)
{
	guint64 index = 0;

	if (parse_index(entry, &index))
		return device_at_index(reach, index);
	/* Before driver 470 an instance was MIG-GPU-<uuid>/<instance>/<compute instance>. */
	if (g_str_has_prefix(entry, "MIG-GPU-"))
		entry += strlen("MIG-");
	size_t length = strcspn(entry, "/");

	array_for_each(const struct gpu_unit, unit, units)
		if (length > strlen("GPU-") && !g_ascii_strncasecmp(unit->uuid, entry, length))
			return device_set_of(unit->device);
	return 0;
}

/* CUDA stops at the first entry that names no device. */
static struct layout lay_out(const struct cuda_variables *variables, device_set reachable,
			     const GArray *units)
{
	struct reachable_gpus reach = {reachable,
				       variables->in_bus_order || is_one_model(reachable, units)};
	g_auto(GStrv) entries =
		variables->visible ? g_strsplit(variables->visible, ",", MAX_DEVICES + 1) : NULL;
	struct layout layout = {0};

	for (u32 i = 0; i < MAX_DEVICES && (!entries || entries[i]); i++) {
		layout.at[i] = entries ? device_named(g_strstrip(entries[i]), &reach, units)
				       : device_at_index(&reach, i);
		if (!layout.at[i])
			break;
	}
	return layout;
}

/*
 * Adds the possible GPU orders (layouts) that agree with the open device nodes. At startup CUDA
 * opens the node of each visible GPU, and it cannot open the node of a hidden one.
 */
static void add_layouts(GArray *layouts, const struct cuda_setup *setup, device_set reachable,
			const GArray *units)
{
	const struct cuda_variables *const both[] = {&setup->at_start, &setup->current};
	device_set open = devices_with(&setup->open, units);

	for (size_t i = 0; reachable && !(open & ~reachable) && i < G_N_ELEMENTS(both); i++) {
		struct layout layout = lay_out(both[i], reachable, units);
		bool fits = layout.at[0];

		for (u32 ordinal = 0; open && ordinal < MAX_DEVICES; ordinal++)
			fits &= !layout.at[ordinal] || layout.at[ordinal] & open;
		if (fits)
			g_array_append_val(layouts, layout);
	}
}

device_set cuda_setup_slurm_numbers(const struct cuda_setup *setup)
{
	g_auto(GStrv) entries = g_strsplit(setup->slurm_gpus ?: "", ",", MAX_MACHINE_DEVICES);
	device_set numbers = 0;
	guint64 number;

	for (char **entry = entries; *entry && parse_index(*entry, &number); entry++)
		numbers |= device_set_of((s32)number);
	return numbers;
}

/*
 * Slurm's GPU numbers may be NVML indexes or /dev/nvidiaN minor numbers. If we run inside the job,
 * NVML shows us only the job's GPUs. All three cases are tried.
 */
static void add_slurm_layouts(GArray *layouts, const struct cuda_setup *setup, const GArray *units)
{
	device_set numbers = cuda_setup_slurm_numbers(setup), all = all_devices(units);
	struct gpu_nodes nodes = {0};

	for (EACH_DEVICE(number, numbers))
		nodes.has[number] = true;
	const device_set meanings[] = {numbers & all, devices_with(&nodes, units), all};

	for (size_t i = 0; i < G_N_ELEMENTS(meanings); i++)
		if (__builtin_popcountll(meanings[i]) == __builtin_popcountll(numbers))
			add_layouts(layouts, setup, meanings[i], units);
}

GArray *layouts_of(const struct cuda_setup *setup, const GArray *units)
{
	GArray *layouts = array_new(struct layout);

	if (!setup->is_known)
		return layouts;
	/* Where Slurm hides no devices, it gives CUDA the machine's numbers. */
	if (setup->slurm_gpus && g_strcmp0(setup->slurm_gpus, setup->at_start.visible))
		add_slurm_layouts(layouts, setup, units);
	else
		add_layouts(layouts, setup,
			    devices_with(&setup->present, units) ?: all_devices(units), units);
	/* This covers GPUs that are hidden by a cgroup which Slurm did not create. */
	add_layouts(layouts, setup, devices_with(&setup->open, units), units);
	return layouts;
}
