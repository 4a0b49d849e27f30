/* Copies findings and holders from one snapshot into another. */
#include "model/field_tables.h"

struct finding *snapshot_add_finding(struct snapshot *snapshot, const struct finding *finding)
{
	struct finding copy = *finding;

	shape_copy_strings(&finding_shape, &copy, snapshot);
	shape_copy_strings(&statement_shape, &copy.kept_at, snapshot);
	g_array_append_val(snapshot->findings, copy);
	return &g_array_index(snapshot->findings, struct finding, snapshot->findings->len - 1);
}

struct holder *snapshot_add_holder(struct snapshot *snapshot, const struct holder *holder)
{
	struct holder copy = *holder;

	shape_copy_strings(&holder_shape, &copy, snapshot);
	shape_copy_strings(&statement_shape, &copy.kept_at, snapshot);
	shape_copy_strings(&statement_shape, &copy.cleared_at, snapshot);
	g_array_append_val(snapshot->holders, copy);
	return &g_array_index(snapshot->holders, struct holder, snapshot->holders->len - 1);
}

void snapshot_add_owner_line(struct snapshot *snapshot, const struct owner_line *line)
{
	struct owner_line copy = *line;

	shape_copy_strings(&owner_line_shape, &copy, snapshot);
	g_array_append_val(snapshot->owner_lines, copy);
}
