/* The keys typed at a Windows console, as a terminal would send them, on a socket. */
#pragma once

#define KEYBOARD_CLOSED ((struct keyboard){.keys = -1, .writer = -1})

/* Must not move while it is open. */
struct keyboard {
    int keys; /* does not block; -1 while closed */
    int writer;
    HANDLE input, thread, stop;
    DWORD saved_mode;
};

/* Makes the console raw. Ctrl-C is then a key, and a change of size raises SIGWINCH. */
bool keyboard_open(struct keyboard *keyboard);

/* Undoes that, and drops unread input so that none of it reaches the next reader. */
void keyboard_close(struct keyboard *keyboard);
