/* Copies between descriptors that no event loop can watch: pipes, files and consoles. */
#pragma once

struct copier;

/*
 * Starts a thread that copies until `from` ends or `to` fails, and then closes each that is not a
 * standard stream. It takes both, whatever the result. NULL on failure.
 */
struct copier *copier_start(int from, int to);

/*
 * Waits for the copy to end, however slowly `to` is read. But some process may keep `from` open, so
 * it leaves the thread to itself once that has had nothing to read for `idle_ms`. Accepts NULL.
 */
void copier_finish(struct copier *copier, DWORD idle_ms);
