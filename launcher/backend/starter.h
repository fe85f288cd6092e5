/*
 * The starter: a sleeping process inside the sandbox that starts the commands of `postern enter`.
 *
 * No process can join a Landlock domain or a Seatbelt sandbox from outside, and two with equal
 * rules cannot signal or trace each other. So the command's process leaves this copy of itself
 * behind once it is confined, and what the copy forks shares the very same confinement. It has no
 * right that the command lacks.
 */
#pragma once

#include "launcher/backend/exec.h"

/* Returns the slave side of a new terminal, or -1. The caller closes `*master` in either case. */
typedef int terminal_opener(int *master);

/*
 * In that copy, with all signals blocked: takes requests on `socket` until it is closed.
 * `open_terminal` is NULL where each request brings a terminal.
 */
_Noreturn void starter_serve(const struct exec_plan *plan, int socket,
                             terminal_opener *open_terminal);

/* Hands the starter a session's connection, and both sides of a terminal or -1 for each. */
bool starter_request(int socket, int connection, int master, int slave);
