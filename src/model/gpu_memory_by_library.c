/*
 * Finds the libraries that use the GPU driver directly. Each driver allocation is attributed to the
 * innermost native frame that is neither the driver nor its runtime.
 */
#include "model/gpu_memory_by_library.h"

#include "model/frameworks.h"

static const char *caller_of(const struct stack *stack)
{
	for (u32 i = 0; i < stack->depth && stack->frames[i]->kind == FRAME_NATIVE; i++)
		if (stack->frames[i]->origin != ORIGIN_RUNTIME)
			return stack->frames[i]->module;
	return NULL;
}

static void add_bytes(GArray *users, const char *library, s64 bytes)
{
	array_for_each(struct driver_user, user, users) {
		if (g_str_equal(user->library, library)) {
			user->bytes += bytes;
			return;
		}
	}
	g_array_append_vals(users, &(struct driver_user){library, bytes}, 1);
}

static int largest_first(const void *left, const void *right)
{
	return COMPARE(((const struct driver_user *)right)->bytes,
		       ((const struct driver_user *)left)->bytes);
}

GArray *driver_users_of(const struct snapshot *snapshot, const struct gpu_account *account)
{
	GArray *users = array_new(struct driver_user);
	s64 left_bytes = account->driver_bytes;

	array_for_each(const struct row, row, snapshot->rows) {
		if (row->layer != LAYER_GPU || row->pid != account->pid ||
		    row->device != account->device || stack_fills_gpu_cache(row->stack))
			continue;
		const char *library = caller_of(row->stack);
		s64 bytes = MIN(row->bytes, left_bytes);

		if (!library || bytes <= 0)
			continue;
		add_bytes(users, library, bytes);
		left_bytes -= bytes;
	}
	g_array_sort(users, largest_first);
	return users;
}
