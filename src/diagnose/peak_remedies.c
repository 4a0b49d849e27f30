/* Computes the remedies that need a census, and writes the text of all remedies. */
#include "diagnose/peak_remedies.h"

#include "diagnose/thresholds.h"

static void add(struct snapshot *sample, const struct peak *peak, struct remedy remedy)
{
	remedy.peak = peak_index(sample, peak);
	g_array_append_val(sample->remedies, remedy);
}

static s64 half_batch_saving(const struct snapshot *sample, const struct peak *peak)
{
	s64 before_bytes = 0, after_bytes = 0;

	array_for_each(const struct peak_moment, moment, sample->peak_moments) {
		if (moment->peak != peak_index(sample, peak))
			continue;
		before_bytes = MAX(before_bytes, roles_sum(moment->role_bytes));
		after_bytes =
			MAX(after_bytes, roles_sum(moment->role_bytes) - moment->batch_bytes / 2);
	}
	return before_bytes - after_bytes;
}

/*
 * What a fused optimizer would save. An optimizer with no state saves this too, since it makes no
 * temporary copies of its state.
 */
static s64 fused_saving(const struct snapshot *sample, const struct peak *peak)
{
	array_for_each(const struct remedy, remedy, sample->remedies)
		if (remedy->peak == peak_index(sample, peak) &&
		    remedy->name == REMEDY_FUSED_OPTIMIZER)
			return remedy->saves_bytes;
	return 0;
}

/*
 * Adds a remedy for each of the user's variables that keeps tensors from before the step. A census
 * also finds a step's local variables, so the sum is limited to `older_bytes`.
 */
static void add_releases(struct snapshot *sample, const struct peak *peak)
{
	s64 left_bytes = peak->older_bytes;

	array_for_each(const struct census_owner, owner, sample->owners) {
		s64 bytes = owner->retained_device_bytes;

		if (owner->pid != peak->pid || owner->device != peak->device || !owner->is_user ||
		    owner->kind != OWNER_VARIABLE || owner->role != TENSORS_OTHER || bytes <= 0 ||
		    bytes > left_bytes)
			continue;
		left_bytes -= bytes;
		add(sample, peak,
		    (struct remedy){
			    .name = REMEDY_RELEASE, .owner = owner->name, .saves_bytes = bytes});
	}
}

void remedies_add(struct snapshot *sample, const struct peak *peak,
		  const struct census_roles *census)
{
	const s64 *roles = peak->role_bytes;
	s64 model_bytes = peak->bytes - roles[TENSORS_OTHER];

	/*
	 * Simulated savings are not valid for a peak that the traced steps missed. And a step that
	 * failed may not have reached its backward pass, so no_grad cannot be advised.
	 */
	array_for_each(struct remedy, remedy, sample->remedies)
		if (remedy->peak == peak_index(sample, peak) &&
		    (peak->missed_bytes || (remedy->name == REMEDY_NO_GRAD && peak->is_failure)))
			remedy->saves_bytes = 0;
	if (peak->missed_bytes)
		return;
	add(sample, peak,
	    (struct remedy){.name = REMEDY_BATCH, .saves_bytes = half_batch_saving(sample, peak)});
	if (!census)
		return;
	if (peak->is_traced && !peak->uses_autocast && roles[TENSORS_PARAMETERS] &&
	    census->float32_bytes > census->role_bytes[TENSORS_PARAMETERS] / MAJORITY_PARTS)
		add(sample, peak,
		    (struct remedy){.name = REMEDY_BF16, .saves_bytes = model_bytes / 2});
	/*
	 * Adam keeps two values for each trained parameter. Optimizers that keep fewer get no
	 * remedy.
	 */
	if (roles[TENSORS_OPTIMIZER] >
	    3 * (peak->made_gradient_bytes ?: census->role_bytes[TENSORS_GRADIENTS] ?: roles[TENSORS_PARAMETERS]) / 2)
		add(sample, peak,
		    (struct remedy){.name = REMEDY_OPTIMIZER_STATE,
				    .saves_bytes =
					    roles[TENSORS_OPTIMIZER] + fused_saving(sample, peak)});
	add_releases(sample, peak);
}

void remedies_add_expandable_segments(struct snapshot *sample, const struct peak *peak)
{
	add(sample, peak,
	    (struct remedy){.name = REMEDY_EXPANDABLE_SEGMENTS,
			    .saves_bytes = MAX(peak->reserved_bytes - peak->bytes, 0),
			    .text = "Turn on expandable segments, so that PyTorch can reuse the "
				    "gaps between tensors."});
}

static const char *text_of(struct snapshot *sample, const struct remedy *remedy)
{
	static const char *const texts[REMEDY_KIND_COUNT] = {
		[REMEDY_BATCH] =
			"Halve the batch; in training, accumulate gradients over two steps.",
		[REMEDY_BF16] = "Convert the model with .to(torch.bfloat16), and check that it is "
				"still accurate.",
		[REMEDY_CHUNKED_LOSS] =
			"Compute the last layer and the loss in 8 chunks, each under "
			"torch.utils.checkpoint, or use a fused cross-entropy.",
		[REMEDY_FUSED_OPTIMIZER] = "Give the optimizer fused=True, so that it makes no "
					   "copy of all parameters.",
		[REMEDY_OPTIMIZER_STATE] =
			"Use an optimizer with almost no state, such as Adafactor.",
		[REMEDY_NO_GRAD] = "Run the model under torch.no_grad(), since no backward pass "
				   "uses its graph.",
		[REMEDY_RELEASE] = "Delete the variable that keeps the last step's output before "
				   "the next step starts.",
	};

	if (remedy->name == REMEDY_CHECKPOINTING)
		return snapshot_printf(sample, "Call each of `%s` through torch.utils.checkpoint.",
				       remedy->owner ?: "the repeated blocks");
	if (remedy->name == REMEDY_RELEASE && remedy->owner)
		return snapshot_printf(
			sample, "If the steps do not need `%s`, delete it or move it to the CPU.",
			remedy->owner);
	return texts[remedy->name];
}

static int largest_first(const void *left, const void *right)
{
	const struct remedy *a = left, *b = right;

	return COMPARE(a->peak, b->peak) ?: COMPARE(b->saves_bytes, a->saves_bytes);
}

void remedies_finish(struct snapshot *sample)
{
	for (u32 i = sample->remedies->len; i-- > 0;) {
		struct remedy *remedy = &g_array_index(sample->remedies, struct remedy, i);

		if (remedy->peak < sample->peaks->len &&
		    remedy->saves_bytes >
			    g_array_index(sample->peaks, struct peak, remedy->peak).bytes /
				    LEAST_SAVING_PARTS)
			remedy->text = text_of(sample, remedy);
		else
			g_array_remove_index(sample->remedies, i);
	}
	g_array_sort(sample->remedies, largest_first);
}
