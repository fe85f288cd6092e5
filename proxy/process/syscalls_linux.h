/* The system calls that the proxy process may make. */
#pragma once

#include <stdbool.h>

/* Every other call fails from now on. False with errno set. */
bool syscalls_restrict(bool with_unix_sockets);
