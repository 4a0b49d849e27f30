/* A Unix socket that only its owner and root can connect to. */
#pragma once

#include "base/base.h"

struct socket_file;

/*
 * Returns a listening socket. It takes the place of one that a killed run left behind, and of
 * nothing else. Logs why it fails.
 */
int socket_file_listen(const char *path, struct socket_file **out);
/* Leaves alone whatever has taken its name since. Accepts NULL. */
void socket_file_remove(struct socket_file *file);
