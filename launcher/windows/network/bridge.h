/*
 * Carries one TCP connection over a named pipe, which is a container's only way out:
 *
 *     client --loopback, inside--> init ==pipe==> supervisor --loopback--> proxy
 *
 * Both ends run this. A pipe cannot be closed in one direction, so each message starts with a byte
 * that says whether it is data or the end. The bytes themselves are never looked at.
 */
#pragma once

#include "launcher/windows/handle.h"

/*
 * Relays on a thread of its own until both directions have ended. Takes the pipe, which is
 * overlapped and reads messages, and the socket, whatever the result. `slots` is a semaphore that
 * bounds the connections, or NULL. False if there is no free slot or no thread.
 */
bool bridge_start(HANDLE pipe, int socket, HANDLE slots);
