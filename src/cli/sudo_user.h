/* Accesses files as the user who ran sudo, so that root cannot be tricked into writing one. */
#pragma once

#include "base/base.h"

struct caller_rights;

/*
 * Takes on the file permissions of the user who ran sudo, in this thread only, until
 * caller_rights_drop(). Returns NULL if we do not run under sudo.
 */
struct caller_rights *caller_rights_take(void);
void caller_rights_drop(struct caller_rights *rights);

typedef struct caller_rights CallerRights;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CallerRights, caller_rights_drop)
