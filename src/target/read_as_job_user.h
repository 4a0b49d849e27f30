/*
 * A *guarded* file is one that its job may read and root may not: on FUSE in a user namespace, as
 * Apptainer mounts an image, or on NFS that squashes root. A helper process takes on the job's ids,
 * joins its user namespace, and copies the file into our memory.
 */
#pragma once

#include "target/proc.h"

struct guarded_copy {
	int fd;      /* the descriptor of the copy */
	int real_fd; /* refers to the original file, which is enough to attach uprobes */
	s64 held_bytes;
	bool is_whole; /* if false, large sections that stacks do not need are left as zeros */
};

/* Waits up to 20 s for the helper. The caller closes both descriptors. */
int guarded_file_copy(pid_t pid, const struct proc_mapping *mapping, struct guarded_copy *out);
/*
 * Like proc_open_mapping(), for a binary that will only be read. Returns a copy of the file if only
 * the job's user may read it.
 */
int guarded_file_open(pid_t pid, const struct proc_mapping *mapping);
