/*
 * Finds which program inside the sandbox holds a socket. The kernel's socket listing gives the
 * inode, and /proc the process. Programs choose their own names, so these never decide anything.
 */
#pragma once

#include "launcher/sandbox.h"

struct owners;

/*
 * Takes a sock_diag socket in the sandbox's network, even when it returns NULL. `ancestor` is the
 * process from which all inside descend.
 */
struct owners *owners_new(int diagnostics, pid_t ancestor);
void owners_free(struct owners *owners);

/* As sandbox_servers and sandbox_program. */
size_t owners_servers(struct owners *owners, struct sandbox_server *servers, size_t most);
void owners_program(struct owners *owners, const struct socket_ends *ends,
                    char name[RECORD_NAME_SIZE]);
