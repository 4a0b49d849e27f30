/* A Unix socket that only its owner and root can connect to. */
#pragma once

#include "base/base.h"

struct socket_file;

/*
 * Returns a listening socket. It replaces a stale socket that a killed run left at `path`, but no
 * other file. Logs failures.
 */
int socket_file_listen(const char *path, struct socket_file **out);
/* Removes the socket file, unless another file has replaced it. Accepts NULL. */
void socket_file_remove(struct socket_file *file);
