/*
 * A *guarded* file is one that its job may read and root may not: on FUSE in a user namespace, as
 * Apptainer mounts an image, or on NFS that squashes root. A helper process takes on the job's ids,
 * joins its user namespace, and copies the file into our memory.
 */
#pragma once

#include "target/proc.h"

struct guarded_copy {
	int fd;      /* of the copy */
	int real_fd; /* names the file itself, which is enough to probe it */
	s64 held_bytes;
	bool is_whole; /* else its largest sections, which stacks do not need, are left as zeros */
};

/* Waits up to 20 s for the helper. The caller closes both descriptors. */
int guarded_file_copy(pid_t pid, const struct proc_mapping *mapping, struct guarded_copy *out);
/*
 * Like proc_open_mapping(), for a binary that will only be read. Returns a copy if it is guarded.
 */
int guarded_file_open(pid_t pid, const struct proc_mapping *mapping);
